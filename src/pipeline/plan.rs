//! What a run would do, as a value.

use std::fmt;

use serde::Serialize;

use super::factor::{Factor, Heat};
use super::{Session, background};
use crate::error::Result;
use crate::record::Record;
use crate::report::printable;
use crate::toolchain::Phase;
use crate::workload::Workload;

/// The steps of a run, in order.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// Each step.
    pub steps: Vec<PlannedStep>,
}

/// One step of a [`Plan`].
#[derive(Clone, Debug, Serialize)]
pub struct PlannedStep {
    /// What it does.
    pub name: String,
    /// Its commands, or what it will consider.
    pub details: Vec<String>,
}

impl Plan {
    pub(crate) fn of(session: &Session<'_>) -> Result<Self> {
        let (recipe, site, workloads) = (&session.recipe, session.site(), &session.workloads);
        let toolchains = session.toolchains(&mut Record::default())?;
        let build = |phase| session.builder.describe(Some(&session.request(&toolchains[0], phase)), &site);
        let runs = |workloads: &[Workload]| -> Vec<String> {
            workloads
                .iter()
                .map(|workload| {
                    format!("{} ({} run(s)): {}", workload.name(), workload.cases.len(), workload.spec.run)
                })
                .collect()
        };
        let mut steps = vec![match &recipe.build.generic {
            Some(binary) => ("take the generic build".to_string(), vec![binary.display().to_string()]),
            None => ("build generic".into(), session.builder.describe(None, &site)?),
        }];
        let beside = background::describe(session);
        steps.extend((!beside.is_empty()).then(|| ("build on the idle cores meanwhile".into(), beside)));
        steps.push(("try the workloads".into(), Vec::new()));
        let untrained = steps.len();
        steps.push((format!("build instrumented, with {}", toolchains[0].label), build(Phase::Instrument)?));
        steps.push(("train".into(), runs(&workloads.train)));
        steps.push(("merge the profiles".into(), vec![toolchains[0].profiler.to_string()]));
        if recipe.optimize.context_sensitive {
            steps.push((
                "build context-sensitive, train and merge again".into(),
                build(Phase::Refine("PROFILE".into()))?,
            ));
        }
        if let Some(bundle) = &session.bundle {
            steps.truncate(untrained);
            steps.push((
                "take the profile from the bundle".into(),
                bundle.manifest.factors.clone().unwrap_or_default(),
            ));
        }
        steps.push(("build optimized".into(), build(Phase::Apply("PROFILE".into()))?));
        for heat in Heat::all(&recipe.optimize).into_iter().filter(|_| session.races()) {
            // Whether a C program uses the collector is not known until it is built.
            let is_likely = |factor: &&Factor| match factor {
                Factor::Collector(_) => session.builder.project().system == "crystal",
                other => other.concerns(session, "".as_ref()),
            };
            let tried: Vec<_> = heat.factors.iter().filter(is_likely).map(Factor::to_string).collect();
            steps
                .extend((!tried.is_empty()).then(|| (format!("race {}", heat.name), vec![tried.join(", ")])));
        }
        steps.push(("check the gates".into(), recipe.gate.test.iter().map(ToString::to_string).collect()));
        steps.push(match &workloads.held_out[..] {
            [] => ("benchmark, on training input for want of any other".into(), Vec::new()),
            held_out => ("benchmark".into(), runs(held_out)),
        });
        steps.push(("publish".into(), vec![session.workspace.out.folder.display().to_string()]));
        Ok(Self { steps: steps.into_iter().map(|(name, details)| PlannedStep { name, details }).collect() })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(out, "{}. {}", index + 1, step.name)?;
            step.details.iter().try_for_each(|detail| writeln!(out, "     {}", printable(detail)))?;
        }
        Ok(())
    }
}
