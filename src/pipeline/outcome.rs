//! A result that has passed every gate but those on speed; and its benchmark and publishing.

use std::path::PathBuf;

use super::basis::Basis;
use super::benchmark::{self, Speed};
use super::candidates::Candidates;
use super::selection::Selection;
use super::subject::Subject;
use super::training::Training;
use super::workspace::Workspace;
use super::{bundling, publish};
use crate::builder::Variant;
use crate::error::{Error, Result, survivable};
use crate::factor::{self, Choice};
use crate::gate::{self, Stage};
use crate::measure::Budget;
use crate::recipe::{Libc, Lto};
use crate::record::{FactorFacts, Record};
use crate::workload::Workload;

pub struct Outcome {
    /// What the benchmark times: the generic build, the result, and the steps between them.
    pub variants: Vec<Variant>,
    /// The file name and the text of each notice that must be shipped with it.
    pub notices: Vec<(String, PathBuf)>,
    pub bundle: PathBuf,
}

impl Outcome {
    pub fn of(
        subject: &Subject<'_>,
        basis: &Basis<'_>,
        candidates: &Candidates<'_>,
        training: &Training,
        mut chosen: Selection,
        record: &mut Record,
    ) -> Result<Self> {
        let result = match survivable(candidates.finish(&chosen.choices))? {
            Ok(result) => result,
            Err(failure) => {
                let reason = format!("it won its race, but the project's build failed with it: {failure}");
                let fewer = chosen.without(|choice| subject.races() && !choice.is_asked(), &reason);
                chosen = fewer.ok_or(Error::Failed(failure))?;
                candidates.finish(&chosen.choices)?
            }
        };
        record.factors = [built_in(basis), chosen.facts.clone()].concat();
        record.pin = Some(pin(candidates, &chosen.choices));
        if subject.races() && basis.bundle.is_some() && record.command == "run" {
            record.notes.push("The bundle had no factors, so they were raced. To repeat this build, use the bundle that this run publishes.".into());
        }

        let (variant, plain, control) =
            (result.variant.renamed("optimized"), candidates.plain().variant, basis.control()?);
        let own = if basis.recipe.build.generic.is_some() { control.as_ref() } else { Some(&basis.generic) };
        let how = (candidates.phase(), &result.effect.edits);
        basis.judge(Stage::Result, own, (&variant, &plain), how, |evidence| gate::check(evidence, record))?;

        record.subject = Some(subject.facts(&variant.programs));
        record.published.get_or_insert_default().apart.clone_from(&subject.apart);
        let toolchain = &basis.toolchain;
        let lto = if basis.recipe.optimize.lto == Lto::Off { "" } else { " and LTO" };
        let by =
            toolchain.pin.as_ref().filter(|pin| *pin != "own").map(|_| format!(" by {}", toolchain.label));
        let plain = (!chosen.choices.is_empty())
            .then(|| plain.renamed(&format!("PGO{lto}{}", by.unwrap_or_default())));
        let counts = (&training.profile, training.notes.as_deref());
        Ok(Self {
            bundle: bundling::pack(subject, toolchain, counts, &variant.programs, (&chosen, &result.effect))?,
            variants: [basis.generic.clone(), variant].into_iter().chain(plain).chain(control).collect(),
            notices: result.effect.notices,
        })
    }
}

/// Times `outcome` on `workloads`, and publishes it. If it is too slow, any `fallback` takes its place.
pub fn conclude(
    workspace: &Workspace,
    (workloads, budget): (&[&Workload], Budget),
    mut outcome: Outcome,
    fallback: impl FnOnce(&mut Record) -> Result<Option<Outcome>>,
    record: &mut Record,
) -> Result<()> {
    let mut timed = Vec::new();
    let judged = (|| {
        let mut speed =
            benchmark::judge(workspace, workloads, &outcome.variants, (budget, &mut timed), record)?;
        if speed == Speed::Slow
            && let Some(fewer) = fallback(record)?
        {
            outcome = fewer;
            speed = benchmark::judge(workspace, workloads, &outcome.variants, (budget, &mut timed), record)?;
        }
        if speed == Speed::Slow { Err(Error::Gate(Box::new(record.clone()))) } else { Ok(()) }
    })();
    if let Err(Error::Gate(_)) = judged {
        // The machine may have been busy, so the next run times it again.
        timed.into_iter().try_for_each(|key| workspace.store.forget(key))?;
    }
    judged?;
    publish::result(workspace, &outcome.variants[1].shipped(), &outcome.notices, &outcome.bundle, record)
}

/// The factors that went into the final build itself.
fn built_in(basis: &Basis<'_>) -> Vec<FactorFacts> {
    let (optimize, toolchain) = (&basis.recipe.optimize, &basis.toolchain);
    let always = [
        ("PGO".to_string(), true),
        (format!("{} LTO", optimize.lto), optimize.lto != Lto::Off),
        (toolchain.label.clone(), toolchain.pin.is_some()),
    ];
    let asked = [
        ("context-sensitive PGO".to_string(), optimize.context_sensitive),
        ("panic=abort".into(), optimize.panic_abort),
        ("non-PIE".into(), !optimize.pie),
        ("static libc".into(), optimize.static_libc),
        ("musl".into(), optimize.libc == Libc::Musl),
        ("packed relocations".into(), optimize.packed_relocations),
        (format!("CPU {}", optimize.cpu.as_deref().unwrap_or_default()), optimize.cpu.is_some()),
        (format!("flags {}", optimize.flags.join(" ")), !optimize.flags.is_empty()),
    ];
    let always = always.into_iter().map(|factor| (factor, "part of the final build"));
    let all = always.chain(asked.into_iter().map(|factor| (factor, "the recipe asks for it")));
    all.filter(|((_, used), _)| *used)
        .map(|((name, _), reason)| FactorFacts::unmeasured(name, true, reason))
        .collect()
}

/// The recipe lines that make the same choice again.
fn pin(candidates: &Candidates<'_>, kept: &[Choice]) -> String {
    let offers = factor::offers(&candidates.build.recipe.optimize).into_iter();
    let offers =
        offers.filter(|offer| offer.choices.iter().any(|choice| candidates.build.is_concerned_by(choice)));
    let lines = offers.map(|offer| {
        let chosen = kept.iter().find(|choice| choice.key == offer.key);
        (offer.key, chosen.map_or(offer.off.into(), |choice| choice.factor.value()))
    });
    let lines = lines.chain(candidates.basis.toolchain.pin.clone().map(|compiler| ("compiler", compiler)));
    lines.fold("[optimize]".into(), |text, (key, value)| format!("{text}\n{key} = \"{value}\""))
}
