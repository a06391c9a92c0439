//! One subject, opened: its source, its build system and its workloads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::trained::Trained;
use super::{Workspace, gates};
use crate::builder::{self, Builder, Runner, Site, Variant};
use crate::error::{Result, usage};
use crate::process::own_output_files;
use crate::profile::bundle::{self, Bundle};
use crate::recipe::Recipe;
use crate::record::{Record, Subject};
use crate::source::{Snapshot, Source};
use crate::store::{Store, files};
use crate::toolchain::{Missing, Phase, Request, Toolchain};
use crate::workload::{Byproducts, Workload, for_each_workload};

pub struct Session<'a> {
    pub workspace: &'a Workspace,
    /// The workspace's own, except in a study or a bisection.
    pub recipe: Recipe,
    /// The profile to use in place of training.
    pub bundle: Option<Bundle>,
    /// False where no factor is ever raced.
    may_race: bool,
    /// False in a study, where another compiler would be mistaken for the effect of a factor.
    pub(super) may_fall_back: bool,
    runner: Runner,
    apart: Vec<PathBuf>,
    pub builder: Box<dyn Builder>,
    pub source: Source,
    pub snapshot: Snapshot,
    /// Found, but not yet set up.
    pub(super) workloads: Workloads,
    pub byproducts: Arc<Byproducts>,
    is_source: Box<dyn Fn(&Path) -> bool + Sync>,
}

#[derive(Clone)]
pub struct Workloads {
    pub train: Vec<Workload>,
    pub held_out: Vec<Workload>,
}

impl Workloads {
    pub fn training(&self) -> Vec<&Workload> {
        self.train.iter().collect()
    }

    pub fn all(&self) -> Vec<&Workload> {
        self.train.iter().chain(&self.held_out).collect()
    }

    /// What the benchmark times: the held-out work, or for want of any the training work.
    pub fn judging(&self) -> Vec<&Workload> {
        let mut workloads: Vec<_> =
            if self.held_out.is_empty() { &self.train } else { &self.held_out }.iter().collect();
        if workloads.iter().any(|workload| workload.is_timed()) {
            workloads.retain(|workload| workload.is_timed());
        }
        workloads
    }
}

impl<'a> Session<'a> {
    /// Finds every mistake that can be found without building.
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        let bundle =
            workspace.settings.profile_from.as_ref().map(|file| bundle::read(file, &workspace.store));
        Ok(Self {
            bundle: bundle.transpose()?,
            may_race: true,
            may_fall_back: true,
            ..Self::of(workspace, workspace.recipe.clone())?
        })
    }

    /// For building what `recipe` asks for, and nothing that it leaves to a race.
    pub fn of(workspace: &'a Workspace, recipe: Recipe) -> Result<Self> {
        let store = &workspace.store;
        Missing::packages(&recipe.build.packages)?.map_or(Ok(()), |missing| Err(missing.into_error()))?;
        let source = Source::locate(&recipe.source, &recipe.folder, &recipe.origin.at("source"), store)?;
        let builder = builder::open(&recipe, &source)?;
        let project = builder.project();
        let specs = [&recipe.train[..], &recipe.bench].concat();
        let runner = (!specs.is_empty())
            .then(|| Runner::find(&recipe.build, &project.target, project.runner.as_deref()));
        let runner = runner.transpose()?.unwrap_or_default();
        let mut workloads = workspace.workloads(&specs, Some(&source), (&project.programs, &runner))?;
        let held_out = workloads.split_off(recipe.train.len());
        let mut workloads = Workloads { train: workloads, held_out };

        let (is_ours, mut apart) = (workspace.out.owns(), own_output_files());
        apart.extend(
            workspace
                .settings
                .given
                .iter()
                .chain(&workspace.settings.profile_from)
                .flat_map(|path| files::real_path(path)),
        );

        apart.retain(|path| project.roots.iter().any(|root| path.starts_with(root) && path != root));
        let others: Vec<_> =
            store.footprint().into_iter().chain(recipe.history_folder()).chain(apart.clone()).collect();
        let byproducts = Arc::new(Byproducts::read(&specs, store));
        let left = byproducts.clone();
        let is_source = move |path: &Path| {
            !is_ours(path) && !others.iter().any(|other| other == path) && !left.is_added(path)
        };
        let inputs =
            workloads.all().into_iter().flat_map(|workload| workload.files.keys().cloned()).collect();
        let is_apart =
            |path: &Path| !is_source(path) || byproducts.has(path) || Some(path) == recipe.origin.path();
        let snapshot = Snapshot::take(source.fetched.as_ref(), &project.roots, is_apart, inputs, store)?;
        // An input may include any file of the source, and a new build may come out as the old one did.
        for workload in workloads.train.iter_mut().chain(&mut workloads.held_out) {
            workload.depend_on(&snapshot.identity);
        }
        let is_source = Box::new(is_source);
        Ok(Self {
            workspace,
            recipe,
            bundle: None,
            may_race: false,
            may_fall_back: false,
            runner,
            apart,
            builder,
            source,
            snapshot,
            workloads,
            byproducts,
            is_source,
        })
    }

    /// For a stage that links nothing in.
    pub fn without_factors(mut self) -> Self {
        (self.may_race, self.recipe.build.control) = (false, Some(false));
        self
    }

    /// Whether factors are chosen by racing them, and not by the recipe or a bundle.
    pub fn races(&self) -> bool {
        self.may_race
            && !self.runner.is_emulated
            && self.bundle.iter().all(|bundle| bundle.manifest.factors.is_none())
    }

    pub fn store(&self) -> &Store {
        &self.workspace.store
    }

    pub fn site(&self) -> Site<'_> {
        Site { name: "build", store: self.store(), snapshot: &self.snapshot, is_source: &*self.is_source }
    }

    pub fn request<'b>(&'b self, toolchain: &'b Toolchain, phase: Phase) -> Request<'b> {
        Request { toolchain, optimize: &self.recipe.optimize, phase }
    }

    /// The toolchains to try, once all that a run needs is known to be there.
    pub fn toolchains(&self, record: &mut Record) -> Result<Vec<Toolchain>> {
        if self.bundle.is_none() || self.races() {
            self.workspace.require_training()?;
        } else if self.workloads.all().is_empty() {
            return Err(usage!(
                "there is nothing to check the result with; give a command, as in --bench '{{bin}} input.txt'"
            ));
        }
        let project = self.builder.project();
        self.workspace.check_out_folder(&[&project.programs[..], &[bundle::FILE_NAME.into()]].concat())?;
        let usable = self.usable(record)?;
        super::factor::check_asked(self)?;
        self.workspace.check_publishing(&project.programs)?;
        record.tools.clone_from(&project.tools);
        record.subject = Some(self.subject(&project.programs));
        if !project.programs.is_empty() {
            super::benchmark::earlier_release(self.workspace, &mut record.clone())?;
        }
        match &self.bundle {
            Some(bundle) => Ok(vec![super::bundling::fitting(&bundle.manifest, self, &usable)?]),
            None => Ok(usable),
        }
    }

    /// The toolchains that work here, the best first.
    pub fn usable(&self, record: &mut Record) -> Result<Vec<Toolchain>> {
        let survey = self.builder.survey(self.store())?;
        let Some(first) = survey.usable.first() else {
            let missing = survey.missing.into_iter().next();
            return Err(missing.map_or_else(|| usage!("no compiler fits this recipe"), Missing::into_error));
        };
        if first.notes.is_empty() {
            record.notes.extend(
                survey.missing.iter().map(|missing| format!("{} was used, because {missing}", first.label)),
            );
        }
        Ok(survey.usable)
    }

    /// Enters what `variant` was built from.
    pub fn describe(&self, variant: &Variant, record: &mut Record) {
        record.subject = Some(self.subject(&variant.programs));
        record.published.get_or_insert_default().apart.clone_from(&self.apart);
    }

    pub fn subject(&self, programs: &[PathBuf]) -> Subject {
        let project = self.builder.project();
        Subject {
            name: match programs.first() {
                None if self.source.fetched.is_some() => self.source.label.clone(),
                program => files::name_of(program.unwrap_or(&self.source.root)),
            },
            version: project.version.clone(),
            source: self.source.label.clone(),
            source_digest: self.snapshot.digest.to_string(),
            revision: self.source.revision(),
            system: project.system.clone(),
            target: project.target.clone(),
        }
    }

    /// The existing binary that the recipe names, or else the project's own release build.
    pub fn generic(&self, record: &mut Record) -> Result<Variant> {
        if let Some(named) = self.workspace.named_generic(&self.recipe, &self.builder.project().programs)? {
            return Ok(named);
        }
        let generic = self.release_build()?;
        self.workspace.check_publishing(&generic.programs)?;
        record.subject = Some(self.subject(&generic.programs));
        Ok(generic)
    }

    pub fn release_build(&self) -> Result<Variant> {
        Ok(self.site().build("generic", &*self.builder, None, None)?.variant)
    }

    /// The workloads after their `setup`, which `variant` runs.
    pub fn set_up(&self, variant: &Variant) -> Result<Workloads> {
        self.set_up_these(self.workloads.clone(), variant)
    }

    fn set_up_these(&self, mut workloads: Workloads, variant: &Variant) -> Result<Workloads> {
        for workload in workloads.train.iter_mut().chain(&mut workloads.held_out) {
            workload.set_up(variant, Some((&self.source, &self.snapshot.identity)), self.store())?;
        }
        Ok(workloads)
    }

    /// Sets up every workload and tries it with the generic build, so that a broken one is found
    /// before the second long build.
    pub fn try_workloads(&self, generic: &Variant, record: &mut Record) -> Result<Workloads> {
        let mut workloads = self.workloads.clone();
        for workload in workloads.train.iter_mut().filter(|workload| workload.spec.is_cargo_test()) {
            workload.use_harnesses(self.builder.harnesses(&workload.spec.run, &self.site())?);
        }
        let workloads = self.set_up_these(workloads, generic)?;
        let all = workloads.all();
        let tried = self.store().events.stage("try the workloads", || {
            for_each_workload(&all, |workload| Ok(workload.baseline(generic, self.store())?.facts))
        })?;
        let (roots, was_there) =
            (&self.builder.project().roots, |name: &str| self.snapshot.files.contains_key(name));
        all.iter()
            .copied()
            .zip(&tried)
            .try_for_each(|seen| self.byproducts.learn(seen, roots, was_there, self.store()))?;
        let tried: Vec<_> = tried.into_iter().map(|baseline| baseline.own).collect();
        if !crate::workload::output_gate(&all, &tried).0.passed {
            gates::outputs(&all, &tried, record)?;
        }
        record.notes.extend(Trained::on(&workloads.train).flatters(&workloads.held_out));
        record.notes.extend(unnamed_programs(&all, generic));
        Ok(workloads)
    }
}

/// A further program that no workload names is most likely neither trained nor checked.
fn unnamed_programs(workloads: &[&Workload], generic: &Variant) -> Option<String> {
    let is_named = |name: &String| {
        workloads.iter().any(|workload| workload.spec.run.to_string().contains(name) || !workload.is_timed())
    };
    let names: Vec<_> = generic
        .programs
        .iter()
        .skip(1)
        .map(|program| files::name_of(program))
        .filter(|name| !is_named(name))
        .collect();
    let names = names.join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "No workload names {names}. Unless another program starts it, it was neither trained nor checked."
        )
    })
}
