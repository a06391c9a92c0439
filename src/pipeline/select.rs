//! Choosing factors by racing them on training work. Held-out work has no say here.

use super::candidates::{Admitted, Candidates};
use super::choices;
use super::experience::Experience;
use super::races::{Placing, Races};
use super::selection::Selection;
use crate::error::{Result, failed};
use crate::factor::{Choice, PageUse};
use crate::record::FactorFacts;

/// Runs each race on top of the winners of those before it.
pub fn by_racing(candidates: &Candidates<'_>, experience: &Experience<'_>) -> Result<Selection> {
    let (races, mut selection) = (Races { candidates, experience }, Selection::default());
    // A fault in the final build itself is for the gates to report.
    let Ok(mut best) = candidates.admit(candidates.plain(), false)? else { return Ok(selection) };
    for (name, mut choices) in choices::races(candidates.build.recipe) {
        choices.retain(|choice| choice.is_asked() || candidates.build.is_concerned_by(choice));
        best = run_race(&races, name, &choices, best, &mut selection)?;
    }
    experience.add(selection.expected())?;
    Ok(Selection { choices: best.candidate.choices, ..selection })
}

/// The numbers of the choices to keep, the best first. Of those that share a key, only the best is kept.
fn winners(placings: &[(&str, Placing)]) -> Vec<usize> {
    let rank = |index: &usize| match placings[*index].1 {
        Placing::Asked => f64::INFINITY,
        Placing::Won(lead, _) => lead,
        Placing::NeedsHugePages | Placing::Lost(_) => 0.0,
    };
    let mut order: Vec<_> = (0..placings.len()).filter(|index| rank(index) > 0.0).collect();
    order.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut keys = std::collections::BTreeSet::new();
    order.retain(|index| keys.insert(placings[*index].0));
    order
}

fn run_race(
    races: &Races<'_>,
    name: &str,
    choices: &[Choice],
    best: Admitted,
    selection: &mut Selection,
) -> Result<Admitted> {
    let candidates = races.candidates;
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
    let (placings, facts): (Vec<_>, Vec<_>) = races.hold(name, &best, &runners)?.into_iter().unzip();
    let placings: Vec<_> = runners.iter().map(|(choice, _)| choice.key).zip(placings).collect();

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
    let mut stand_ins = Vec::new();
    for (index, (facts, (_, placing))) in facts.into_iter().zip(placings).enumerate() {
        let is_kept = kept.contains(&index);
        // A short race may not show what clearing the first huge pages costs a very short run.
        let starts_slowly = !matches!(runners[index].0.factor.page_use(), PageUse::Indifferent);
        let is_uneven = matches!(placing, Placing::Won(_, slows) if slows || starts_slowly);
        selection.uneven.extend((is_kept && is_uneven).then(|| facts.name.clone()));
        let reason = match placing {
            Placing::Asked => "the recipe asks for it".into(),
            Placing::Lost(reason) => reason,
            Placing::NeedsHugePages => {
                let choice = runners[index].0;
                if let PageUse::Prefers(Some(factor)) = choice.factor.page_use() {
                    stand_ins.push(Choice { factor, ..choice.clone() });
                }
                "it loses where the kernel gives no huge pages".into()
            }
            Placing::Won(..) if !is_kept => {
                why_not.clone().unwrap_or_else(|| format!("{} did better", runners[kept[0]].0.name()))
            }
            Placing::Won(_, true) => "it won its race, though it slows a workload".into(),
            Placing::Won(_, false) => "it won its race".into(),
        };
        selection.facts.push(FactorFacts { kept: is_kept, reason, ..facts });
    }
    let best = next.unwrap_or(best);
    stand_ins.retain(|own| best.candidate.choices.iter().all(|kept| kept.key != own.key));
    if stand_ins.is_empty() {
        Ok(best)
    } else {
        run_race(races, &format!("{name} again"), &stand_ins, best, selection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_of_each_key_is_kept_and_what_the_recipe_asks_for_comes_first() {
        let placings = [
            ("copies", Placing::Won(0.02, false)),
            ("copies", Placing::Won(0.05, true)),
            ("order", Placing::Lost(String::new())),
            ("fold", Placing::Asked),
        ];
        assert_eq!(winners(&placings), [3, 1]);
        assert!(winners(&placings[2..3]).is_empty());
    }
}
