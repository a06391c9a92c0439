//! The factors that a result is to have, and those that a recipe or a bundle names.

use super::candidates::Candidates;
use super::choices::{bundled, named};
use super::experience::Gains;
use crate::error::{Result, failed};
use crate::factor::{Choice, Unfit};
use crate::gate;
use crate::record::{FactorFacts, Record};

/// The factors that a result is to have, and what became of each that was considered.
#[derive(Clone, Default)]
pub struct Selection {
    pub choices: Vec<Choice>,
    pub facts: Vec<FactorFacts>,
    /// The names of those that won although they slow a training workload, or may slow a very short run.
    pub uneven: Vec<String>,
}

impl Selection {
    /// Without the choices that `is_dropped` picks. None if it picks none.
    pub fn without(&self, is_dropped: impl Fn(&Choice) -> bool, reason: &str) -> Option<Self> {
        let mut fewer = self.clone();
        for name in fewer.choices.extract_if(.., |choice| is_dropped(choice)).map(|choice| choice.name()) {
            let fact = fewer.facts.iter_mut().filter(|fact| fact.name == name);
            fact.for_each(|fact| (fact.kept, fact.reason) = (false, reason.into()));
        }
        (fewer.choices.len() < self.choices.len()).then_some(fewer)
    }

    /// What the races have shown.
    pub fn expected(&self) -> Gains {
        self.facts.iter().filter_map(|fact| Some((fact.name.clone(), fact.expected?))).collect()
    }

    pub fn without_uneven(&self) -> Option<Self> {
        self.without(
            |choice| self.uneven.contains(&choice.name()),
            "it won its race, but the result failed the slowdown gate with it",
        )
    }
}

/// The factors that the recipe or a bundle asks for, none of them raced.
pub fn given(candidates: &Candidates<'_>, record: &mut Record) -> Result<Selection> {
    let (build, mut selection) = (&candidates.build, Selection::default());
    for choice in named(build.recipe, build.bundle) {
        let (asker, name) = (if choice.is_asked() { "the recipe" } else { "the bundle" }, choice.name());
        match build.fitting(&choice)? {
            Err(Unfit::Unproven(reason)) => {
                selection.facts.push(FactorFacts::unmeasured(name, false, reason))
            }
            Err(unfit) => return Err(failed!("{asker} asks for {name}, but {unfit}")),
            Ok(_) => {
                selection.facts.push(FactorFacts::unmeasured(name, true, format!("{asker} asks for it")));
                selection.choices.push(choice);
            }
        }
    }
    let dropped = bundled(build.bundle).filter(|name| selection.facts.iter().all(|fact| fact.name != **name));
    let dropped: Vec<_> =
        dropped.map(|name| FactorFacts::unmeasured(name, false, "the recipe overrules the bundle")).collect();
    selection.facts.extend(dropped);
    if build.bundle.is_some()
        && !selection.choices.is_empty()
        && let Err(Unfit::StaleCounts(fault)) = candidates.link(&selection.choices)?
    {
        gate::pass(record, gate::profile::stale_for_bolt(fault))?;
    }
    Ok(selection)
}
