//! A run, from top to bottom.

use super::background::beside;
use super::basis::Basis;
use super::candidates::Candidates;
use super::experience::Experience;
use super::outcome::{self, Outcome};
use super::subject::Subject;
use super::workspace::Workspace;
use super::{rivals, select, selection, stages, training};
use crate::builder::Variant;
use crate::error::Result;
use crate::gate;
use crate::record::Record;
use crate::toolchain::Phase;

/// How far a run goes. The stage commands stop early, and pack what they have for the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Instrumented,
    Optimized,
    Published,
}

pub fn run(workspace: &Workspace, goal: Goal, record: &mut Record) -> Result<()> {
    let subject = Subject::open(workspace)?;
    if goal == Goal::Published {
        rivals::locate(workspace)?;
    }
    let basis = Basis::lay(workspace, &subject, record)?;
    match goal {
        Goal::Instrumented => return stages::pack_instrumented(workspace, &subject, &basis, record),
        Goal::Optimized => {}
        Goal::Published => rivals::try_out(workspace, &basis.generic, &basis.workloads.judging())?,
    }
    beside(&basis, subject.races(), |background| {
        let trained = training::obtain(&basis, record)?;
        let optimized = basis.build("optimized", Phase::Apply(trained.profile.data.clone()), record)?;
        training::prove(&subject, &basis, &trained, &optimized, record)?;
        background.settle()?;

        let candidates = Candidates::new(&basis, &optimized, Some(&trained.profile));
        let experience = Experience::recall(&subject, &optimized.variant)?;
        let chosen = if subject.races() {
            select::by_racing(&candidates, &experience)?
        } else {
            selection::given(&candidates, record)?
        };
        let before = record.clone();
        let finish = |chosen, record: &mut Record| {
            Outcome::of(&subject, &basis, &candidates, &trained, chosen, record)
        };
        let outcome = finish(chosen.clone(), record)?;
        // If the result proves too slow, it gets one more chance, without the factors that may be the cause.
        let fallback = |record: &mut Record| {
            let Some(fewer) = chosen.without_uneven() else { return Ok(None) };
            *record = before;
            finish(fewer, record).map(Some)
        };
        let timing = (&basis.workloads.judging()[..], experience.for_benchmark);
        match goal {
            Goal::Optimized => stages::pack_optimized(workspace, &basis, outcome, fallback, record),
            _ => outcome::conclude(workspace, timing, outcome, fallback, record),
        }
    })
}

/// One combination of a study: just the factors that the recipe asks for, with no race and no benchmark.
pub fn combination(workspace: &Workspace, subject: &Subject<'_>, with_pgo: bool) -> Result<Variant> {
    let record = &mut Record::default();
    let basis = Basis::lay(workspace, subject, record)?;
    let trained = with_pgo.then(|| training::obtain(&basis, record)).transpose()?;
    let built = match &trained {
        Some(trained) => basis.build("optimized", Phase::Apply(trained.profile.data.clone()), record)?,
        None => basis.build("without a profile", Phase::Plain, record)?,
    };
    trained.iter().try_for_each(|trained| training::prove(subject, &basis, trained, &built, record))?;
    let candidates = Candidates::new(&basis, &built, trained.as_ref().map(|trained| &trained.profile));
    let variant = candidates.finish(&selection::given(&candidates, record)?.choices)?.variant;
    gate::output::compare(&basis.workloads.all(), &variant, &basis.generic, basis.store, record)?;
    Ok(variant)
}
