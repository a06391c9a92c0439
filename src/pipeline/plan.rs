//! What a run would do, as a value.

use std::fmt;

use serde::Serialize;

use super::basis::has_control;
use super::subject::Subject;
use super::workspace::Workspace;
use super::{choices, preflight};
use crate::error::Result;
use crate::record::Record;
use crate::report::printable;
use crate::toolchain::{Phase, Request};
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
    /// A run's steps depend on what its builds and races show, so this is what can be known before any.
    pub(crate) fn of(workspace: &Workspace) -> Result<Self> {
        let subject = Subject::open(workspace)?;
        let toolchain = &preflight::check(workspace, &subject, &mut Record::default())?;
        let (recipe, builder, folder, workloads) =
            (&subject.recipe, &subject.builder, subject.folder(), &subject.workloads);
        let build = |phase| {
            let request = Request { toolchain, optimize: &recipe.optimize, phase };
            builder
                .describe(Some(&request), folder)
                .map(|commands| [commands, builder.flags(&request, folder)].concat())
        };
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
            None => ("build generic".into(), builder.describe(None, folder)?),
        }];
        if has_control(recipe) {
            steps.push((
                "build the control: the project's own release build".into(),
                builder.describe(None, folder)?,
            ));
        }
        steps.push(("try the workloads".into(), Vec::new()));
        let untrained = steps.len();
        steps.push((format!("build instrumented, with {}", toolchain.label), build(Phase::Instrument)?));
        steps.push(("train".into(), runs(&workloads.train)));
        steps.push(("merge the profiles".into(), vec![toolchain.profiler.to_string()]));
        if recipe.optimize.context_sensitive {
            steps.push((
                "build context-sensitive, train and merge again".into(),
                build(Phase::Refine("PROFILE".into()))?,
            ));
        }
        if let Some(bundle) = &subject.bundle {
            steps.truncate(untrained);
            steps.push((
                "take the profile from the bundle".into(),
                bundle.manifest.factors.clone().unwrap_or_default(),
            ));
        }
        steps.push(("build optimized".into(), build(Phase::Apply("PROFILE".into()))?));
        for (name, mut choices) in choices::races(recipe).into_iter().filter(|_| subject.races()) {
            choices.retain(|choice| choice.factor.concerns(recipe, builder.project(), None));
            let tried: Vec<_> = choices.iter().map(|choice| choice.name()).collect();
            steps.extend((!tried.is_empty()).then(|| (format!("race {name}"), vec![tried.join(", ")])));
        }
        steps.push((
            "finish the result through the project's build".into(),
            recipe.build.finish.iter().map(ToString::to_string).collect(),
        ));
        steps.push(("check the gates".into(), recipe.gate.test.iter().map(ToString::to_string).collect()));
        steps.push(match &workloads.held_out[..] {
            [] => ("benchmark, on training input for want of any other".into(), Vec::new()),
            held_out => ("benchmark".into(), runs(held_out)),
        });
        steps.push(("publish".into(), vec![workspace.out.folder.display().to_string()]));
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
