//! One subject, opened: its source, its build system and its workloads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::workspace::Workspace;
use crate::builder::{self, BuildFolder, Builder, Observed, Runner, Shared, Variant};
use crate::error::Result;
use crate::process::own_output_files;
use crate::profile::bundle::{self, Bundle};
use crate::recipe::Recipe;
use crate::record::{self, Interval};
use crate::source::{Snapshot, Source};
use crate::store::{Store, files};
use crate::toolchain::Missing;
use crate::workload::{Byproducts, Workload};

pub struct Subject<'a> {
    pub store: &'a Store,
    /// The workspace's own, except in a study or a bisection.
    pub recipe: Recipe,
    /// The profile to use in place of training.
    pub bundle: Option<Bundle>,
    /// What the factors gave in the bundle that `measure.earlier-races` names.
    pub(super) earlier_races: BTreeMap<String, Interval>,
    pub builder: Box<dyn Builder>,
    pub source: Source,
    pub snapshot: Snapshot,
    /// Found, but not yet set up.
    pub(super) workloads: Workloads,
    pub byproducts: Arc<Byproducts>,
    /// Files in the source that are no part of it, such as the command's own redirected output.
    pub(super) apart: Vec<PathBuf>,
    may_race: bool,
    is_source: Box<dyn Fn(&Path) -> bool + Sync>,
    shared: Shared,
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

impl<'a> Subject<'a> {
    /// Finds every mistake that can be found without building.
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        let (recipe, read) = (&workspace.recipe, |file: &Path| bundle::read(file, &workspace.store));
        let bundle = workspace.settings.profile_from.as_deref().map(read).transpose()?;
        let earlier = recipe.measure.earlier_races.as_ref().map(|file| read(&recipe.folder.join(file)));
        let earlier =
            earlier.transpose().map_err(|error| recipe.origin.at("measure.earlier-races").error(error))?;
        let earlier_races = earlier.map(|bundle| bundle.manifest.races).unwrap_or_default();
        Ok(Self { bundle, earlier_races, ..Self::with(workspace, recipe.clone(), true)? })
    }

    /// For building what `recipe` asks for, and nothing that it leaves to a race.
    pub fn of(workspace: &'a Workspace, recipe: Recipe) -> Result<Self> {
        Self::with(workspace, recipe, false)
    }

    fn with(workspace: &'a Workspace, recipe: Recipe, may_race: bool) -> Result<Self> {
        let store = &workspace.store;
        Missing::packages(&recipe.build.packages)?.map_or(Ok(()), |missing| Err(missing.into_error()))?;
        let source = Source::locate(&recipe.source, &recipe.folder, &recipe.origin.at("source"), store)?;
        let builder = builder::open(&recipe, &source, store)?;
        let project = builder.project();

        let specs = [&recipe.train[..], &recipe.bench].concat();
        let runner = (!specs.is_empty())
            .then(|| Runner::find(&recipe.build, &project.target, project.runner.as_deref()));
        let runner = runner.transpose()?.unwrap_or_default();
        let mut workloads = workspace.workloads(&specs, Some(&source), (&project.programs, &runner))?;
        let held_out = workloads.split_off(recipe.train.len());
        let mut workloads = Workloads { train: workloads, held_out };

        let (is_ours, mut apart, settings) = (workspace.out.owns(), own_output_files(), &workspace.settings);
        apart.extend(
            settings.given.iter().chain(&settings.profile_from).flat_map(|path| files::real_path(path)),
        );
        apart.retain(|path| project.roots.iter().any(|root| path.starts_with(root) && path != root));
        let others: Vec<_> =
            store.footprint().into_iter().chain(recipe.history_folder()).chain(apart.clone()).collect();
        let byproducts = Arc::new(Byproducts::read(&specs, store));
        let written = byproducts.clone();
        let is_source = move |path: &Path| {
            !is_ours(path) && !others.iter().any(|other| other == path) && !written.is_added(path)
        };
        let inputs =
            workloads.all().into_iter().flat_map(|workload| workload.files.keys().cloned()).collect();
        let is_apart =
            |path: &Path| !is_source(path) || byproducts.has(path) || Some(path) == recipe.origin.path();
        let snapshot = Snapshot::take(source.fetched.as_ref(), &project.roots, is_apart, &inputs, store)?;
        // An input may include any file of the source, and a new build may come out as the old one did.
        for workload in workloads.train.iter_mut().chain(&mut workloads.held_out) {
            workload.depend_on(&snapshot.shared);
        }
        Ok(Self {
            shared: Shared::new(&recipe.build, &snapshot, store)?,
            may_race: may_race && !runner.is_emulated,
            is_source: Box::new(is_source),
            bundle: None,
            earlier_races: BTreeMap::new(),
            store,
            recipe,
            builder,
            source,
            snapshot,
            workloads,
            byproducts,
            apart,
        })
    }

    /// Whether factors are chosen by racing them, and not by the recipe or a bundle.
    pub fn races(&self) -> bool {
        self.may_race && self.bundle.iter().all(|bundle| bundle.manifest.factors.is_none())
    }

    pub fn folder(&self) -> BuildFolder<'_> {
        let Self { store, snapshot, shared, .. } = self;
        BuildFolder { name: "build", store, snapshot, is_source: &*self.is_source, shared }
    }

    /// What a record says of it, once it is known to make these `programs`.
    pub fn facts(&self, programs: &[PathBuf]) -> record::Subject {
        let project = self.builder.project();
        record::Subject {
            name: match programs.first() {
                None if self.source.fetched.is_some() => self.source.label.clone(),
                program => files::name_of(program.unwrap_or(&self.source.root)),
            },
            version: project.version.clone(),
            source: self.source.label.clone(),
            source_digest: self.snapshot.digest.to_string(),
            revision: self.source.revision(),
            system: project.system.to_string(),
            target: project.target.clone(),
        }
    }

    /// The project's own release build.
    pub fn release_build(&self) -> Result<Variant> {
        let observed = Observed::of(&*self.builder, self.folder(), Some("generic"))?;
        Ok(observed.release("generic", &*self.builder, self.folder())?.variant)
    }

    /// The workloads after their `setup`, which `variant` runs.
    pub fn set_up(&self, variant: &Variant) -> Result<Workloads> {
        self.set_up_these(self.workloads.clone(), variant)
    }

    pub(super) fn set_up_these(&self, mut workloads: Workloads, variant: &Variant) -> Result<Workloads> {
        for workload in workloads.train.iter_mut().chain(&mut workloads.held_out) {
            workload.set_up(variant, Some((&self.source, &self.snapshot.digest)), self.store)?;
        }
        Ok(workloads)
    }
}
