//! Variants with link-time factors: making them, and admitting them to a race.

use std::sync::OnceLock;

use super::basis::Basis;
use crate::builder::{Built, Edits, Variant};
use crate::error::{Result, failed, survivable};
use crate::factor::{Choice, Effect, FinalBuild, Unfit};
use crate::gate::{self, Stage};
use crate::process::{cores, spread};
use crate::profile::Profile;
use crate::report::bytes;

use crate::toolchain::Phase;
use crate::workload::{Workload, for_each_workload};

/// A variant, and the factors that it has on top of PGO and LTO.
#[derive(Clone)]
pub struct Candidate {
    pub variant: Variant,
    pub choices: Vec<Choice>,
    pub effect: Effect,
}

/// A candidate that behaves as the generic build does.
#[derive(Clone)]
pub struct Admitted {
    pub candidate: Candidate,
    pub size: u64,
    /// Its highest peak memory in training.
    pub memory: u64,
}

pub struct Candidates<'a> {
    pub build: FinalBuild<'a>,
    pub basis: &'a Basis<'a>,
    /// The final build, linked again with no change. None if that does not work, because the project does
    /// something to its programs that they cannot do without.
    relinked: OnceLock<Option<Variant>>,
}

impl<'a> Candidates<'a> {
    pub fn new(basis: &'a Basis<'a>, built: &'a Built, profile: Option<&'a Profile>) -> Self {
        let Basis { store, recipe, folder, bundle, .. } = *basis;
        let (project, profiler, training) =
            (basis.builder.project(), &basis.toolchain.profiler, &basis.workloads.train[..]);
        let build = FinalBuild { store, recipe, project, folder, built, profiler, profile, bundle, training };
        Self { build, basis, relinked: OnceLock::new() }
    }

    pub fn phase(&self) -> Phase {
        self.build.profile.map_or(Phase::Plain, |profile| Phase::Apply(profile.data.clone()))
    }

    /// The final build as it is.
    pub fn plain(&self) -> Candidate {
        Candidate {
            variant: self.build.built.variant.clone(),
            choices: Vec::new(),
            effect: Effect::default(),
        }
    }

    /// Gives each program those of `choices` that it can have, by a quick link.
    pub fn link(&self, choices: &[Choice]) -> Result<Result<Candidate, Unfit>> {
        let (build, mut effect, mut applied) = (&self.build, Effect::default(), Vec::new());
        for choice in choices {
            match build.fitting(choice)? {
                Ok(programs) => applied.push((choice, programs)),
                Err(unfit) => return Ok(Err(unfit)),
            }
        }
        let name = choices.iter().map(Choice::name).collect::<Vec<_>>().join(" + ");
        let link = || {
            applied.iter().try_for_each(|(choice, programs)| {
                choice.factor.apply(build, programs, choices, &mut effect)
            })?;
            build.built.relinked(&name, &effect.edits, (build.project, build.folder), |_, _| Ok(()))
        };
        let variant = match survivable(build.store.events.stage(&format!("link with {name}"), link))? {
            Ok(Ok(variant)) => variant,
            Ok(Err(shortfall)) => return Ok(Err(Unfit::StaleCounts(shortfall.to_string()))),
            Err(failure) => return Ok(Err(Unfit::Cannot(format!("it did not build: {failure}")))),
        };
        for (choice, program) in
            applied.iter().flat_map(|(choice, programs)| programs.iter().map(move |own| (choice, own)))
        {
            if let Some(hazard) = choice.factor.confirm(&variant.shipped().paths()[program.index])? {
                return Ok(Err(Unfit::Cannot(hazard)));
            }
        }
        Ok(Ok(Candidate { variant, choices: choices.into(), effect }))
    }

    /// A candidate for each set of choices, linked side by side.
    pub fn link_all(&self, sets: &[Vec<Choice>]) -> Result<Vec<Result<Candidate, Unfit>>> {
        spread(sets.len(), cores(), |index| self.link(&sets[index]))
    }

    /// The variant with these factors that is to be shipped.
    pub fn finish(&self, choices: &[Choice]) -> Result<Candidate> {
        match choices {
            [] => Ok(self.plain()),
            _ => self.through_build(self.link(choices)?.map_err(|unfit| failed!("{unfit}"))?),
        }
    }

    /// The candidate as the project's own build makes it, with the factors in its links.
    fn through_build(&self, candidate: Candidate) -> Result<Candidate> {
        let (built, edits) = (self.build.built, &candidate.effect.edits);
        if edits.is_empty() || built.is_as_linked()? {
            return Ok(candidate);
        }
        let finished = self.basis.build_with("finished", self.phase(), edits)?;
        let outputs =
            |built: &Built| Vec::from_iter(built.links().iter().flatten().map(|link| link.output.clone()));
        if outputs(&finished) != outputs(built) {
            return Err(failed!("the project links its programs under other names in each build"));
        }
        Ok(Candidate { variant: finished.variant.renamed(&candidate.variant.name), ..candidate })
    }

    /// What a quick link with no factors gives, if it works.
    fn relinked(&self) -> Result<Option<&Variant>> {
        let (build, built) = (&self.build, self.build.built);
        if self.relinked.get().is_none() {
            let edits: Edits = built
                .links()
                .iter()
                .flatten()
                .map(|link| (link.output.clone(), Default::default()))
                .collect();
            let variant = match built.is_as_linked()? {
                true => Some(built.variant.clone()),
                false => {
                    survivable(
                        built.relinked("relinked", &edits, (build.project, build.folder), |_, _| Ok(())),
                    )?
                    .ok()
                    .and_then(Result::ok)
                }
            };
            let works = variant.as_ref().map(|variant| self.behaviour(variant, false)).transpose()?;
            let _ = self.relinked.set(variant.filter(|_| works.is_some_and(|works| works.is_ok())));
        }
        Ok(self.relinked.wait().as_ref())
    }

    /// Holds a candidate to the gates that training work can answer, and if it `is_optional` to the memory budget.
    pub fn admit(&self, mut candidate: Candidate, is_optional: bool) -> Result<Result<Admitted, String>> {
        if !candidate.choices.is_empty() {
            let base = self.relinked()?;
            if base.is_none() {
                match survivable(self.through_build(candidate))? {
                    Ok(built) => candidate = built,
                    Err(failure) => return Ok(Err(format!("it did not build: {failure}"))),
                }
            }
            let (base, how) =
                (base.unwrap_or(&self.build.built.variant), (self.phase(), &candidate.effect.edits));
            if let Some(fault) = self.basis.judge(
                Stage::Candidate,
                Some(base),
                (&candidate.variant, base),
                how,
                gate::first_fault,
            )? {
                return Ok(Err(fault));
            }
        }
        let (size, memory) = (candidate.variant.size()?, self.behaviour(&candidate.variant, is_optional)?);
        Ok(memory.map(|memory| Admitted { candidate, size, memory }))
    }

    /// Its highest peak memory on the raced workloads, or what is wrong with it there.
    fn behaviour(&self, variant: &Variant, within_budget: bool) -> Result<Result<u64, String>> {
        let (generic, store, workloads) = (&self.basis.generic, self.build.store, self.raced()?);
        let checks = for_each_workload(&workloads, |workload| {
            Ok((
                workload.baseline(generic, store)?.facts.own.memory,
                workload.check(variant, generic, store)?.facts,
            ))
        })?;
        for ((generic, checked), workload) in checks.iter().zip(&workloads) {
            let limit = self.build.recipe.optimize.memory_budget.limit(*generic);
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
        Ok(Ok(checks.iter().map(|(_, checked)| checked.memory).max().unwrap_or(0)))
    }

    /// The training workloads that candidates run. One whose single run outlasts the whole race is
    /// left to the final gates, unless there is no other.
    pub fn raced(&self) -> Result<Vec<&'a Workload>> {
        let (build, mut timed) = (&self.build, Vec::new());
        for workload in build.training.iter().filter(|workload| workload.is_timed()) {
            let seconds = workload.baseline(&self.basis.generic, build.store)?.facts.seconds;
            timed.push((workload, seconds / workload.cases.len() as f64));
        }
        let shortest = timed.iter().map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min);
        let limit = build.recipe.measure.race_time().as_secs_f64().max(shortest);
        let raced: Vec<_> =
            timed.into_iter().filter(|(_, seconds)| *seconds <= limit).map(|(own, _)| own).collect();
        Ok(if raced.is_empty() { build.training.iter().collect() } else { raced })
    }
}
