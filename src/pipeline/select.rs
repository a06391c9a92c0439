//! Choosing factors by racing them on training work. Held-out work has no say here.

use super::candidate::{Candidate, Candidates};
use super::factor::{Factor, Heat};
use super::gates;
use crate::builder::Variant;
use crate::error::{Result, failed, survivable};
use crate::measure::{LEAST_GAIN, Standing, race};
use crate::process::machine;
use crate::recipe::{Libc, Lto, Switch};
use crate::record::{FactorFacts, Gate, Record, WorkloadResult};
use crate::report::bytes;
use crate::store::Key;
use crate::workload::{Workload, for_each_workload};

/// Seconds. An allocator's start-up is a large share of a very short run, and no reason to give up
/// its gain on all the others.
const START_UP: f64 = 0.0005;
const WON: &str = "it won its race";
const WON_UNEVENLY: &str = "it won its race, though it slows a workload";

/// A candidate that behaves as the generic build does.
struct Entrant {
    candidate: Candidate,
    size: u64,
    /// Its highest peak memory in training.
    memory: u64,
}

pub fn factors(candidates: &Candidates<'_>, record: &mut Record) -> Result<Candidate> {
    record.factors = built_in(candidates);
    if candidates.forge.session.bundle.is_some() && record.command == "run" {
        record.notes.push("The bundle had no factors, so they were raced. To repeat this build, use the bundle that this run publishes.".into());
    }
    candidates.forge.background.settle()?;
    // A fault in the final build itself is for the gates to report.
    let Ok(mut best) = admit(candidates, candidates.plain(), false)? else { return Ok(candidates.plain()) };
    let session = candidates.forge.session;
    if candidates.toolchain.is_on_trial && session.bundle.is_none() {
        keeps_up(candidates, &best.candidate.variant)?;
    }
    for mut heat in Heat::all(&session.recipe.optimize) {
        heat.factors.retain(|factor| {
            factor.switch(&session.recipe.optimize) == Switch::On || candidates.is_concerned_by(*factor)
        });
        best = run_heat(candidates, &heat, best, record)?;
    }
    record.pin = Some(pin(candidates, &best.candidate.factors));
    Ok(best.candidate)
}

/// The final build with the factors that the recipe or a bundle asks for, none of them raced.
pub fn given(candidates: &Candidates<'_>, record: &mut Record) -> Result<Candidate> {
    let (session, factors) = (candidates.forge.session, Factor::wanted(candidates.forge.session));
    record.factors = built_in(candidates);
    record.pin = Some(pin(candidates, &factors));
    let is_asked = |factor: &Factor| factor.switch(&session.recipe.optimize) == Switch::On;
    for factor in &factors {
        let asker = if is_asked(factor) { "the recipe" } else { "the bundle" };
        if let Some(reason) = obstacle(candidates, &[*factor])? {
            return Err(failed!("{asker} asks for {factor}, but {reason}"));
        }
        record.factors.push(FactorFacts::unmeasured(factor, true, format!("{asker} asks for it")));
    }
    let bundled = session.bundle.iter().flat_map(|bundle| bundle.manifest.factors.iter().flatten());
    let dropped = bundled.filter(|name| factors.iter().all(|factor| factor.to_string() != **name));
    record
        .factors
        .extend(dropped.map(|name| FactorFacts::unmeasured(name, false, "the recipe overrules the bundle")));
    if factors.is_empty() {
        return Ok(candidates.plain());
    }
    survivable(candidates.make(&factors))?.or_else(|failure| {
        if session.bundle.is_some() && failure.starts_with("BOLT applied") {
            let advice = "\nTrain again, or leave BOLT out with --set optimize.bolt=off.";
            gates::pass(record, Gate::new("BOLT profile", &[failure.clone() + advice], ""))?;
        }
        Err(failed!("{failure}"))
    })
}

/// Fails if the final build is slower than the generic one on training work. Later factors would hide that.
fn keeps_up(candidates: &Candidates<'_>, plain: &Variant) -> Result<()> {
    let (forge, most) = (candidates.forge, candidates.forge.session.recipe.gate.max_slowdown.0);
    match standings(candidates, "the generic build", false, &raced(candidates)?, &[&forge.generic, plain])?
        .as_deref()
    {
        Ok([found]) if found.speedup.slower_than(most) => Err(failed!(
            "with PGO and LTO it runs the training work at {} the speed of the generic build",
            found.speedup
        )),
        _ => Ok(()),
    }
}

/// Why one of `factors` can help none of the programs.
fn obstacle(candidates: &Candidates<'_>, factors: &[Factor]) -> Result<Option<String>> {
    for factor in factors {
        if let Some(obstacles) = candidates.obstacles(*factor)?.into_iter().collect::<Option<Vec<_>>>() {
            return Ok(Some(obstacles.into_iter().next().unwrap_or_default()));
        }
    }
    Ok(None)
}

/// The factors that went into the final build itself.
fn built_in(candidates: &Candidates<'_>) -> Vec<FactorFacts> {
    let (optimize, toolchain) = (&candidates.forge.session.recipe.optimize, candidates.toolchain);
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

fn run_heat(candidates: &Candidates<'_>, heat: &Heat, best: Entrant, record: &mut Record) -> Result<Entrant> {
    let recipe = &candidates.forge.session.recipe;
    let is_asked = |factor: Factor| factor.switch(&recipe.optimize) == Switch::On;
    let mut entrants = Vec::new();
    for &factor in &heat.factors {
        match enter(candidates, &best, &[factor], is_asked(factor))? {
            Ok(entrant) if entrant.candidate.variant.digest != best.candidate.variant.digest => {
                entrants.push((factor, entrant))
            }
            Ok(_) => record.factors.push(FactorFacts::unmeasured(factor, false, "it changes nothing")),
            Err(reason) if is_asked(factor) => {
                return Err(failed!("the recipe asks for {factor}, but {reason}"));
            }
            Err(reason) => record.factors.push(FactorFacts::unmeasured(factor, false, reason)),
        }
    }
    let runners = [&best].into_iter().chain(entrants.iter().map(|(_, entrant)| entrant));
    let variants: Vec<_> = runners.map(|entrant| &entrant.candidate.variant).collect();
    let standings = standings(candidates, heat.name, heat.rivals, &raced(candidates)?, &variants)?;
    let mut winners: Vec<usize> = Vec::new();
    let first_fact = record.factors.len();
    for (index, (factor, entrant)) in entrants.iter().enumerate() {
        let standing = standings.as_ref().ok().map(|standings| &standings[index]);
        let verdict = match &standings {
            _ if is_asked(*factor) => Ok("the recipe asks for it"),
            Ok(standings) => judge(candidates, entrant, &standings[index])?,
            Err(reason) => Err(reason.clone()),
        };
        winners.extend(verdict.is_ok().then_some(index));
        record.factors.push(FactorFacts {
            speedup: standing.map(|standing| standing.speedup),
            size: Some(entrant.size as i64 - best.size as i64),
            memory: Some(entrant.memory as i64 - best.memory as i64),
            ..FactorFacts::unmeasured(
                factor,
                verdict.is_ok(),
                verdict.map_or_else(|reason| reason, String::from),
            )
        });
    }

    let facts = &mut record.factors[first_fact..];
    let gain = |index: &usize| {
        (is_asked(entrants[*index].0), facts[*index].speedup.map_or(1.0, |speedup| speedup.estimate))
    };
    winners.sort_by(|a, b| gain(b).partial_cmp(&gain(a)).expect("speedups are numbers"));
    let Some((&leader, others)) = winners.split_first() else { return Ok(best) };
    let factors: Vec<_> = entrants
        .iter()
        .enumerate()
        .filter(|(index, _)| winners.contains(index))
        .map(|(_, entrant)| entrant.0)
        .collect();
    let together = match others {
        [] => Err(String::new()),
        _ if heat.rivals => Err(format!("{} did better", entrants[leader].0)),
        _ => enter(candidates, &best, &factors, factors.iter().any(|factor| is_asked(*factor)))?,
    };
    together.or_else(|reason| {
        for &index in others {
            if is_asked(entrants[index].0) {
                return Err(failed!("the recipe asks for {}, but {reason}", entrants[index].0));
            }
            (facts[index].kept, facts[index].reason) = (false, reason.clone());
        }
        Ok(entrants.swap_remove(leader).1)
    })
}

/// A winner may lose some of the gain so far on one workload, but must not leave it behind the
/// generic build by more than the cost of starting up.
fn judge(
    candidates: &Candidates<'_>,
    entrant: &Entrant,
    standing: &Standing,
) -> Result<Result<&'static str, String>> {
    if !standing.wins() {
        return Ok(Err(format!("it was not shown to pass {LEAST_GAIN}x")));
    }
    let most = candidates.forge.session.recipe.gate.max_slowdown.0;
    let slowed = |standing: &Standing, name: &str| {
        let is_slower = |result: &&WorkloadResult| result.name == name && result.speedup.slower_than(most);
        standing
            .workloads
            .iter()
            .find(is_slower)
            .map(|result| result.baseline.wall * (1.0 / result.speedup.estimate - 1.0))
    };
    let mut workloads = raced(candidates)?;
    let verdict = if workloads.iter().any(|workload| slowed(standing, workload.name()).is_some()) {
        WON_UNEVENLY
    } else {
        WON
    };
    workloads.retain(|workload| slowed(standing, workload.name()) > Some(START_UP));
    if workloads.is_empty() {
        return Ok(Ok(verdict));
    }
    let variants = [&candidates.forge.generic, &entrant.candidate.variant];
    Ok(standings(candidates, "the generic build", false, &workloads, &variants)?.and_then(|found| {
        match workloads.iter().find(|workload| slowed(&found[0], workload.name()) > Some(START_UP)) {
            Some(workload) => {
                Err(format!("it would leave workload `{}` slower than the generic build", workload.name()))
            }
            None => Ok(verdict),
        }
    }))
}

/// After a failed slowdown gate: `chosen` without the factors that training had already shown to
/// slow some workload, if it has any.
pub fn retreat(
    candidates: &Candidates<'_>,
    chosen: &Candidate,
    record: &mut Record,
) -> Result<Option<Candidate>> {
    let mut factors = chosen.factors.clone();
    for fact in record.factors.iter_mut().filter(|fact| fact.kept && fact.reason == WON_UNEVENLY) {
        factors.retain(|factor| factor.to_string() != fact.name);
        (fact.kept, fact.reason) =
            (false, "it won its race, but the result failed the slowdown gate with it".into());
    }
    record.pin = Some(pin(candidates, &factors));
    match &factors[..] {
        same if same == chosen.factors => Ok(None),
        [] => Ok(Some(candidates.plain())),
        fewer => candidates.make(fewer).map(Some),
    }
}

/// The best variant so far with `added` on top, or why there can be none.
fn enter(
    candidates: &Candidates<'_>,
    best: &Entrant,
    added: &[Factor],
    asked: bool,
) -> Result<Result<Entrant, String>> {
    if let Some(reason) = obstacle(candidates, added)? {
        return Ok(Err(reason));
    }
    match survivable(candidates.make(&[&best.candidate.factors, added].concat()))? {
        Ok(candidate) if candidate.variant.digest == best.candidate.variant.digest => {
            Ok(Ok(Entrant { candidate, ..*best }))
        }
        Ok(candidate) => admit(candidates, candidate, !asked),
        Err(failure) => Ok(Err(format!("it did not build: {failure}"))),
    }
}

/// Holds a candidate to the gates that training work can answer, and to the memory budget.
fn admit(
    candidates: &Candidates<'_>,
    candidate: Candidate,
    within_budget: bool,
) -> Result<Result<Entrant, String>> {
    let forge = candidates.forge;
    let (recipe, store, variant) = (&forge.session.recipe, forge.session.store(), &candidate.variant);
    if let Some(fault) = gates::weakenings(&forge.generic, variant, &recipe.optimize).into_iter().next() {
        return Ok(Err(fault));
    }
    let workloads = raced(candidates)?;
    let checks = for_each_workload(&workloads, |workload| {
        let checked = workload.check(variant, &forge.generic, store)?;
        Ok((workload.baseline(&forge.generic, store)?.facts.own.memory, checked.facts))
    })?;
    for ((generic, checked), workload) in checks.iter().zip(&workloads) {
        let limit = recipe.optimize.memory_budget.limit(*generic);
        if let Some(fault) = &checked.fault {
            return Ok(Err(format!("it changes behaviour: {fault}")));
        } else if within_budget && checked.memory > limit {
            let (name, used) = (workload.name(), bytes(checked.memory));
            return Ok(Err(format!(
                "it takes {used} in workload `{name}`, past the memory budget of {}",
                bytes(limit)
            )));
        }
    }
    let memory = checks.iter().map(|(_, checked)| checked.memory).max().unwrap_or(0);
    Ok(Ok(Entrant { size: variant.size()?, candidate, memory }))
}

/// The training workloads that candidates run. One whose single run outlasts the whole race is
/// left to the final gates, unless there is no other.
fn raced<'a>(candidates: &Candidates<'a>) -> Result<Vec<&'a Workload>> {
    let forge = candidates.forge;
    let mut timed = Vec::new();
    for workload in forge.workloads.train.iter().filter(|workload| workload.is_timed()) {
        let seconds = workload.baseline(&forge.generic, forge.session.store())?.facts.seconds;
        timed.push((workload, seconds / workload.cases.len() as f64));
    }
    let shortest = timed.iter().map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min);
    let limit = forge.session.recipe.measure.race_time.0.as_secs_f64().max(shortest);
    let raced: Vec<_> =
        timed.into_iter().filter(|(_, seconds)| *seconds <= limit).map(|(workload, _)| workload).collect();
    Ok(if raced.is_empty() { forge.workloads.training() } else { raced })
}

fn standings(
    candidates: &Candidates<'_>,
    name: &str,
    rivals: bool,
    workloads: &[&Workload],
    variants: &[&Variant],
) -> Result<Result<Vec<Standing>, String>> {
    if variants.len() < 2 {
        return Ok(Ok(Vec::new()));
    }
    let session = candidates.forge.session;
    let budget = session.recipe.measure.race_time.0;
    let key = Key::new("race")
        .with(&variants.iter().map(|variant| &variant.digest).collect::<Vec<_>>())
        .with(&budget)
        .with(&machine());
    let key =
        key.with(&workloads.iter().map(|workload| (&workload.key, workload.spec.weight)).collect::<Vec<_>>());
    let step = session.store().step(&format!("race {name}"), key, |_, _| {
        race(workloads, variants, rivals, budget, session.store())
    });
    Ok(survivable(step)?.map(|step| step.facts).map_err(|failure| format!("its race failed: {failure}")))
}

fn pin(candidates: &Candidates<'_>, kept: &[Factor]) -> String {
    let all =
        Heat::every(&candidates.forge.session.recipe.optimize).into_iter().flat_map(|heat| heat.factors);
    let mut lines: Vec<_> = all
        .filter(|factor| candidates.is_concerned_by(*factor))
        .map(|factor| (factor.key(), factor.values().1.to_string()))
        .collect();
    lines.dedup();
    for (key, value) in &mut lines {
        kept.iter().filter(|factor| factor.key() == *key).for_each(|factor| *value = factor.values().0);
    }
    lines.extend(candidates.toolchain.pin.clone().map(|compiler| ("compiler", compiler)));
    lines.iter().fold("[optimize]".into(), |text, (key, value)| format!("{text}\n{key} = \"{value}\""))
}
