//! Settings for the Boehm collector, linked into a program that uses it.

use std::fmt;
use std::path::Path;

use super::huge_pages;
use super::kind::{Choice, Effect, Factor, FinalBuild, Offer, Program, Unfit, c_compiler};
use crate::builder::Project;
use crate::error::Result;
use crate::recipe::{Collector, Optimize, Recipe, System};
use crate::toolchain::collector;

struct Settings(Collector);

pub(super) fn offer(optimize: &Optimize) -> Offer {
    let all = optimize.collector.settings.map_or(collector::CANDIDATES.into(), |settings| vec![settings]);
    let choices = all.into_iter().map(|settings| (Settings(settings), optimize.collector.switch));
    Offer::of(("collector", "off"), "collector settings", choices)
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "collector ({})", self.0)
    }
}

impl Factor for Settings {
    fn value(&self) -> String {
        self.0.to_string()
    }

    fn concerns(&self, _: &Recipe, project: &Project, program: Option<&Path>) -> bool {
        program.map_or(project.system == System::Crystal, collector::is_used_by)
    }

    fn precondition(&self, _: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        Unfit::unless(collector::is_used_by(&program.path), "the program does not start the Boehm collector")
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        chosen: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let huge_pages = chosen.iter().any(|choice| choice.key == huge_pages::KEY);
        let object = collector::object(self.0, huge_pages, c_compiler(build.project)?, build.store)?;
        effect.edit_each(programs, |edit| {
            edit.first.push(object.clone());
            edit.flags.push(collector::LINK_FLAG.into());
        });
        Ok(())
    }
}
