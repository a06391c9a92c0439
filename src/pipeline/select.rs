//! Choosing factors: as a recipe or a bundle names them, or by racing them on training work.
//! Held-out work has no say here.

use super::candidates::{Admitted, Candidates};
use super::choices::{bundled, named, races};
use crate::error::{Result, failed};
use crate::factor::{Choice, Unfit};
use crate::gate;
use crate::measure::{LEAST_GAIN, Standing};
use crate::record::{FactorFacts, Record};

/// Seconds. An allocator's start-up is a large share of a very short run, and no reason to give up
/// its gain on all the others.
const START_UP: f64 = 0.0005;

/// The factors that a result is to have, and what became of each that was considered.
#[derive(Clone, Default)]
pub struct Selection {
    pub choices: Vec<Choice>,
    pub facts: Vec<FactorFacts>,
    /// The names of those that won although they slow a training workload.
    uneven: Vec<String>,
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

/// Runs each race on top of the winners of those before it.
pub fn by_racing(candidates: &Candidates<'_>) -> Result<Selection> {
    let mut selection = Selection::default();
    // A fault in the final build itself is for the gates to report.
    let Ok(mut best) = candidates.admit(candidates.plain(), false)? else { return Ok(selection) };
    for (name, mut choices) in races(candidates.build.recipe) {
        choices.retain(|choice| choice.is_asked() || candidates.build.is_concerned_by(choice));
        best = run_race(candidates, name, &choices, best, &mut selection)?;
    }
    Ok(Selection { choices: best.candidate.choices, ..selection })
}

/// What a race showed about one choice.
#[derive(Clone, Debug, PartialEq)]
enum Placing {
    Asked,
    /// With its speedup, and whether it slows a workload.
    Won(f64, bool),
    Lost(String),
}

/// The numbers of the choices to keep, the best first. Of those that share a key, only the best is kept.
fn winners(placings: &[(&str, Placing)]) -> Vec<usize> {
    let rank = |index: &usize| match placings[*index].1 {
        Placing::Asked => f64::INFINITY,
        Placing::Won(speedup, _) => speedup,
        Placing::Lost(_) => 0.0,
    };
    let mut order: Vec<_> = (0..placings.len()).filter(|index| rank(index) > 0.0).collect();
    order.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut keys = std::collections::BTreeSet::new();
    order.retain(|index| keys.insert(placings[*index].0));
    order
}

fn run_race(
    candidates: &Candidates<'_>,
    name: &str,
    choices: &[Choice],
    best: Admitted,
    selection: &mut Selection,
) -> Result<Admitted> {
    let on_top = |added: &[Choice]| [&best.candidate.choices, added].concat();
    let sets: Vec<_> = choices.chunks(1).map(on_top).collect();
    let mut runners = Vec::new();
    for (choice, linked) in choices.iter().zip(candidates.link_all(&sets)?) {
        let admitted = match linked {
            Ok(same) if same.variant.digest == best.candidate.variant.digest => {
                selection.facts.push(FactorFacts::unmeasured(choice.name(), false, "it changes nothing"));
                continue;
            }
            Ok(candidate) => candidates.admit(candidate, !choice.is_asked())?,
            Err(unfit) => Err(unfit.to_string()),
        };
        match admitted {
            Ok(admitted) => runners.push((choice, admitted)),
            Err(reason) if choice.is_asked() => {
                return Err(failed!("the recipe asks for {}, but {reason}", choice.name()));
            }
            Err(reason) => selection.facts.push(FactorFacts::unmeasured(choice.name(), false, reason)),
        }
    }
    let variants: Vec<_> = [&best]
        .into_iter()
        .chain(runners.iter().map(|own| &own.1))
        .map(|own| &own.candidate.variant)
        .collect();
    let are_rivals = choices.len() > 1 && choices.iter().all(|choice| choice.key == choices[0].key);
    let standings = candidates.race(name, are_rivals, &candidates.raced()?, &variants)?;
    let mut placings = Vec::new();
    for (index, (choice, runner)) in runners.iter().enumerate() {
        placings.push((
            choice.key,
            match &standings {
                _ if choice.is_asked() => Placing::Asked,
                Ok(standings) => place(candidates, runner, &standings[index])?,
                Err(reason) => Placing::Lost(reason.clone()),
            },
        ));
    }

    let mut kept = winners(&placings);
    let (mut next, mut why_not) = (kept.first().map(|leader| runners[*leader].1.clone()), None);
    if kept.len() > 1 {
        let together: Vec<_> = (0..runners.len())
            .filter(|index| kept.contains(index))
            .map(|index| runners[index].0.clone())
            .collect();
        let admitted = match candidates.link(&on_top(&together))? {
            Ok(candidate) => candidates.admit(candidate, !together.iter().any(Choice::is_asked))?,
            Err(unfit) => Err(unfit.to_string()),
        };
        match admitted {
            Ok(admitted) => next = Some(admitted),
            Err(reason) if runners[kept[1]].0.is_asked() => {
                return Err(failed!("the recipe asks for {}, but {reason}", runners[kept[1]].0.name()));
            }
            Err(reason) => (kept, why_not) = (kept[..1].into(), Some(reason)),
        }
    }
    for (index, ((choice, runner), (_, placing))) in runners.iter().zip(placings).enumerate() {
        let is_kept = kept.contains(&index);
        selection.uneven.extend((is_kept && matches!(placing, Placing::Won(_, true))).then(|| choice.name()));
        let reason = match placing {
            Placing::Asked => "the recipe asks for it".into(),
            Placing::Lost(reason) => reason,
            Placing::Won(..) if !is_kept => {
                why_not.clone().unwrap_or_else(|| format!("{} did better", runners[kept[0]].0.name()))
            }
            Placing::Won(_, true) => "it won its race, though it slows a workload".into(),
            Placing::Won(_, false) => "it won its race".into(),
        };
        selection.facts.push(FactorFacts {
            speedup: standings.as_ref().ok().map(|standings| standings[index].speedup),
            size: Some(runner.size as i64 - best.size as i64),
            memory: Some(runner.memory as i64 - best.memory as i64),
            ..FactorFacts::unmeasured(choice.name(), is_kept, reason)
        });
    }
    Ok(next.unwrap_or(best))
}

/// A winner may lose some of the gain so far on one workload, but must not leave it behind the
/// generic build by more than the cost of starting up.
fn place(candidates: &Candidates<'_>, runner: &Admitted, standing: &Standing) -> Result<Placing> {
    if !standing.wins() {
        return Ok(Placing::Lost(format!("it was not shown to pass {LEAST_GAIN}x")));
    }
    let most = candidates.build.recipe.gate.max_slowdown.0;
    let lost_seconds = |standing: &Standing, name: &str| {
        let slower =
            standing.workloads.iter().find(|result| result.name == name && result.speedup.slower_than(most));
        slower.map(|result| result.baseline.wall * (1.0 / result.speedup.estimate - 1.0))
    };
    let mut workloads = candidates.raced()?;
    let won = Placing::Won(
        standing.speedup.estimate,
        workloads.iter().any(|own| lost_seconds(standing, own.name()).is_some()),
    );
    workloads.retain(|workload| lost_seconds(standing, workload.name()) > Some(START_UP));
    if workloads.is_empty() {
        return Ok(won);
    }
    let variants = [&candidates.basis.generic, &runner.candidate.variant];
    Ok(match candidates.race("the generic build", false, &workloads, &variants)? {
        Ok(found) => {
            match workloads.iter().find(|workload| lost_seconds(&found[0], workload.name()) > Some(START_UP))
            {
                Some(own) => Placing::Lost(format!(
                    "it would leave workload `{}` slower than the generic build",
                    own.name()
                )),
                None => won,
            }
        }
        Err(reason) => Placing::Lost(reason),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_of_each_key_is_kept_and_what_the_recipe_asks_for_comes_first() {
        let placings = [
            ("copies", Placing::Won(1.02, false)),
            ("copies", Placing::Won(1.05, true)),
            ("order", Placing::Lost(String::new())),
            ("fold", Placing::Asked),
        ];
        assert_eq!(winners(&placings), [3, 1]);
        assert!(winners(&placings[2..3]).is_empty());
    }
}
