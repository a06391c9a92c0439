//! `pgoforge doctor`: which tools are there, which are missing, and how to get those.

use std::fmt;

use serde::Serialize;

use crate::builder::{self, Builder};
use crate::error::{At, Result, survivable};
use crate::pipeline::{Settings, Workspace};
use crate::recipe::Switch;
use crate::report::printable;
use crate::source::Source;
use crate::store::files;
use crate::toolchain::Missing;
use crate::toolchain::bolt::Bolt;

/// What [`Job::doctor`](super::Job::doctor) found.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    /// Whether a run has all that it needs.
    pub ready: bool,
    /// One for each set of tools.
    pub findings: Vec<Finding>,
}

/// One set of tools.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Whether it is there and works.
    pub found: bool,
    /// What was found; or what is missing, and the command that installs it.
    pub detail: String,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let state = match (finding.found, self.ready) {
                (true, _) => "ok",
                (false, true) => "optional",
                (false, false) => "missing",
            };
            writeln!(out, "{state:<9}{}", printable(&finding.detail).replace('\n', "\n         "))?;
        }
        writeln!(
            out,
            "{}",
            if self.ready {
                "Ready to run."
            } else {
                "Not ready. `pgoforge doctor --install` installs what is missing."
            }
        )
    }
}

pub(super) fn examine(settings: &Settings, install: bool) -> Result<Diagnosis> {
    let (recipe, ..) = settings.locate()?;
    // Outside any project there is still a rustc to ask about, so a tiny one stands in.
    let stand_in = tempfile::tempdir().at("create a folder in", std::env::temp_dir())?;
    let mut settings = settings.clone();
    if recipe.source.is_local()
        && recipe.build.system.is_none()
        && builder::detect(
            &recipe.build,
            &Source::local(&recipe.source, &recipe.folder, &recipe.origin)?.root,
        )
        .is_none()
    {
        files::write(
            &stand_in.path().join("Cargo.toml"),
            "[package]\nname = 'probe'\nedition = '2021'\n[workspace]\n",
        )?;
        files::write(&stand_in.path().join("src/main.rs"), "fn main() {}\n")?;
        settings.recipe = crate::pipeline::RecipeSource::Path(stand_in.path().into());
        settings.work = Some(stand_in.path().join("work"));
    }
    let workspace = settings.open()?;
    let mut tried = Vec::new();
    loop {
        // The source itself may come from one of the recipe's packages.
        let (diagnosis, missing) = match Missing::packages(&workspace.recipe.build.packages)? {
            Some(absent) => (
                Diagnosis {
                    ready: false,
                    findings: vec![Finding { found: false, detail: absent.to_string() }],
                },
                vec![absent],
            ),
            None => {
                look(&workspace, &*builder::open(&workspace.recipe, &workspace.source()?, &workspace.store)?)?
            }
        };
        let next = missing.into_iter().find(|missing| !tried.contains(&missing.package));
        let Some(next) = next.filter(|_| install) else { return Ok(diagnosis) };
        if let Err(failure) = survivable(next.package.install(&workspace.store))? {
            workspace.store.events.say(format!("{}: {failure}", next.headline()));
        }
        tried.push(next.package);
    }
}

fn look(workspace: &Workspace, builder: &dyn Builder) -> Result<(Diagnosis, Vec<Missing>)> {
    let survey = builder.survey(&workspace.recipe.optimize, None, &workspace.store)?;
    let (mut ready, mut missing) = (!survey.usable.is_empty(), survey.missing);
    let mut found: Vec<_> =
        builder.project().tools.iter().map(|(tool, version)| format!("{tool}: {version}")).collect();
    found.extend(survey.usable.iter().map(|toolchain| {
        format!("{} builds, trains and merges with {}", toolchain.label, toolchain.profiler)
    }));
    let bolt = workspace.recipe.optimize.bolt;
    if bolt != Switch::Off {
        match Bolt::find()? {
            Ok(bolt) => found.push(format!("BOLT {}: {}", bolt.tool.version, bolt.tool.path.display())),
            Err(absent) => {
                ready &= bolt != Switch::On;
                missing.push(absent);
            }
        }
    }
    let found = found.into_iter().map(|detail| Finding { found: true, detail });
    let detail = |missing: &Missing| if ready { missing.in_brief() } else { missing.to_string() };
    let absent = missing.iter().map(|missing| Finding { found: false, detail: detail(missing) });
    let findings = found.chain(absent).collect();
    Ok((Diagnosis { ready, findings }, missing))
}
