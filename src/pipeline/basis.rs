//! What every profiled variant starts from: the generic build, the workloads as that runs them, and a toolchain.

use super::preflight;
use super::subject::{Subject, Workloads};
use super::trained::Trained;
use super::workspace::Workspace;
use crate::builder::{BuildFolder, Builder, Built, Edits, Observed, Task, Variant};
use crate::error::Result;
use crate::gate::{self, Evidence, Stage};
use crate::profile::bundle::Bundle;
use crate::recipe::Recipe;
use crate::record::Record;
use crate::store::{Store, files};
use crate::toolchain::{Phase, Request, Toolchain};
use crate::workload::{Workload, for_each_workload, output_gate};

pub struct Basis<'a> {
    pub store: &'a Store,
    pub(super) recipe: &'a Recipe,
    pub(super) builder: &'a dyn Builder,
    pub(super) folder: BuildFolder<'a>,
    pub(super) bundle: Option<&'a Bundle>,
    pub(super) toolchain: Toolchain,
    pub generic: Variant,
    pub workloads: Workloads,
    observed: Observed,
}

impl<'a> Basis<'a> {
    /// Builds the generic variant and tries the workloads with it, so that a broken one is found before
    /// the second long build.
    pub fn lay(workspace: &Workspace, subject: &'a Subject<'_>, record: &mut Record) -> Result<Self> {
        let (recipe, builder, folder, bundle) =
            (&subject.recipe, &*subject.builder, subject.folder(), subject.bundle.as_ref());
        let assumed = preflight::check(workspace, subject, record)?;
        let named = workspace.named_generic(recipe, &builder.project().programs)?;
        let own_name =
            if named.is_none() { Some("generic") } else { has_control(recipe).then_some("control") };
        let observed = Observed::of(builder, folder, own_name)?;
        let generic = match named {
            Some(named) => named,
            None => observed.release("generic", builder, folder)?.variant,
        };
        if builder.project().programs.is_empty() && recipe.build.generic.is_none() {
            workspace.check_publishing(&generic.programs)?;
            record.subject = Some(subject.facts(&generic.programs));
        }
        let toolchain = match observed.other_compiler(builder.project(), folder)? {
            Some(used) => preflight::toolchain(subject, bundle.map(|bundle| &bundle.manifest), Some(used))?,
            None => assumed,
        };
        record.tools.extend(toolchain.versions.clone());
        record.notes.extend(toolchain.notes.iter().cloned());
        let workloads = try_workloads(subject, &generic, record)?;
        Ok(Self {
            store: subject.store,
            recipe,
            builder,
            folder,
            bundle,
            toolchain,
            generic,
            workloads,
            observed,
        })
    }

    fn request(&self, phase: Phase) -> Request<'_> {
        Request { toolchain: &self.toolchain, optimize: &self.recipe.optimize, phase }
    }

    /// Builds a variant, and holds it to the gates that can judge it already.
    pub(super) fn build(&self, name: &str, phase: Phase, record: &mut Record) -> Result<Built> {
        let stage =
            if self.request(phase.clone()).is_final() { Stage::Optimized } else { Stage::Instrumented };
        let built = self.build_with(name, phase.clone(), &Edits::new())?;
        // A control that is still being built cannot be waited for.
        let own = self.observed.own().or(self.recipe.build.generic.is_none().then_some(&self.generic));
        self.judge(stage, own, (&built.variant, &built.variant), (phase, &Edits::new()), |evidence| {
            gate::check(evidence, record)
        })?;
        Ok(built)
    }

    pub(super) fn build_with(&self, name: &str, phase: Phase, edits: &Edits) -> Result<Built> {
        self.observed.build(name, self.builder, self.folder, &self.request(phase), edits)
    }

    /// Gives `judge` the evidence on a variant that `edits` made of an `unedited` one.
    pub(super) fn judge<T>(
        &self,
        stage: Stage,
        own: Option<&Variant>,
        (variant, unedited): (&Variant, &Variant),
        (phase, edits): (Phase, &Edits),
        judge: impl FnOnce(&Evidence<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Self { recipe, store, generic, folder, .. }, request) = (self, self.request(phase));
        let task = Task::new(&request, &self.observed.plan, edits);
        let run_tests = &|command: &_, log: &_| self.builder.test(command, &task, variant, *folder, log);
        let (workloads, source) = (&self.workloads.all(), &folder.snapshot.digest);
        judge(&Evidence {
            stage,
            recipe,
            store,
            generic,
            own,
            variant,
            edits,
            unedited,
            workloads,
            source,
            run_tests,
        })
    }

    /// The project's own release build, where the generic build is a binary from elsewhere. It may be built
    /// beside the others.
    pub(super) fn control(&self) -> Result<Option<Variant>> {
        let folder = BuildFolder { name: "control", ..self.folder };
        let built = has_control(self.recipe).then(|| self.observed.release("control", self.builder, folder));
        Ok(built.transpose()?.map(|built| built.variant))
    }
}

pub(super) fn has_control(recipe: &Recipe) -> bool {
    recipe.build.control != Some(false) && recipe.build.generic.is_some()
}

fn try_workloads(subject: &Subject<'_>, generic: &Variant, record: &mut Record) -> Result<Workloads> {
    let (mut workloads, store) = (subject.workloads.clone(), subject.store);
    for workload in workloads.train.iter_mut().filter(|workload| workload.spec.is_cargo_test()) {
        workload.use_harnesses(subject.builder.harnesses(&workload.spec.run, subject.folder())?, store);
    }
    let workloads = subject.set_up_these(workloads, generic)?;
    let all = workloads.all();
    let try_each = || for_each_workload(&all, |workload| Ok(workload.baseline(generic, store)?.facts));
    let tried = store.events.stage("try the workloads", try_each)?;
    let (roots, was_there) =
        (&subject.builder.project().roots, |name: &str| subject.snapshot.files.contains_key(name));
    all.iter()
        .copied()
        .zip(&tried)
        .try_for_each(|seen| subject.byproducts.learn(seen, roots, was_there, store))?;
    let (early, _) = output_gate(&all, &tried.into_iter().map(|baseline| baseline.own).collect::<Vec<_>>());
    gate::pass_all(record, Some(early).filter(|gate| !gate.passed))?;
    record.notes.extend(Trained::on(&workloads.train).flatters(&workloads.held_out));
    record.notes.extend(unnamed_programs(&all, generic));
    Ok(workloads)
}

/// A further program that no workload names is most likely neither trained nor checked.
fn unnamed_programs(workloads: &[&Workload], generic: &Variant) -> Option<String> {
    let is_named = |name: &String| {
        workloads.iter().any(|own| own.spec.run.to_string().contains(name) || !own.is_timed())
    };
    let names =
        generic.programs.iter().skip(1).map(|program| files::name_of(program)).filter(|name| !is_named(name));
    let names = names.collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "No workload names {names}. Unless another program starts it, it was neither trained nor checked."
        )
    })
}
