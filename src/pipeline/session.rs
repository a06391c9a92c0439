//! One subject, opened: its source, its build system and its workloads.

use std::path::{Path, PathBuf};

use super::{Workspace, gates};
use crate::builder::{self, Builder, Site, Variant};
use crate::error::{Result, usage};
use crate::process::own_output_files;
use crate::profile::bundle;
use crate::recipe::Recipe;
use crate::record::{Record, Subject};
use crate::source::{Snapshot, Source};
use crate::store::{Store, files};
use crate::toolchain::{Missing, Phase, Request, Toolchain};
use crate::workload::{Workload, for_each_workload};

pub struct Session<'a> {
    pub workspace: &'a Workspace,
    pub builder: Box<dyn Builder>,
    pub source: Source,
    pub snapshot: Snapshot,
    /// Found, but not yet set up.
    pub(super) workloads: Workloads,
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
}

impl<'a> Session<'a> {
    /// Finds every mistake that can be found without building.
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        let (recipe, store) = (&workspace.recipe, &workspace.store);
        Missing::packages(&recipe.build.packages)?.map_or(Ok(()), |missing| Err(missing.into_error()))?;
        let source = workspace.source()?;
        let builder = builder::open(recipe, &source)?;
        let project = builder.project();
        let mut workloads = workspace.workloads(
            &[&recipe.train[..], &recipe.bench].concat(),
            Some(&source),
            &project.programs,
        )?;
        let held_out = workloads.split_off(recipe.train.len());
        let workloads = Workloads { train: workloads, held_out };

        let is_ours = workspace.out.owns();
        let mut apart: Vec<PathBuf> = own_output_files();
        apart.extend(recipe.origin.path().map(Path::to_path_buf));
        apart.extend(store.footprint());
        let is_source = move |path: &Path| !is_ours(path) && !apart.iter().any(|other| other == path);
        let inputs =
            workloads.all().into_iter().flat_map(|workload| workload.files.iter().cloned()).collect();
        let snapshot =
            Snapshot::take(source.fetched.as_ref(), &project.roots, |path| !is_source(path), inputs, store)?;
        Ok(Self { workspace, builder, source, snapshot, workloads, is_source: Box::new(is_source) })
    }

    pub fn recipe(&self) -> &Recipe {
        &self.workspace.recipe
    }

    pub fn store(&self) -> &Store {
        &self.workspace.store
    }

    pub fn site(&self) -> Site<'_> {
        Site { name: "build", store: self.store(), snapshot: &self.snapshot, is_source: &*self.is_source }
    }

    pub fn request<'b>(&'b self, toolchain: &'b Toolchain, phase: Phase) -> Request<'b> {
        Request { toolchain, optimize: &self.recipe().optimize, phase }
    }

    /// The toolchains to try, once all that a run needs is known to be there.
    pub fn toolchains(&self, record: &mut Record) -> Result<Vec<Toolchain>> {
        if self.recipe().train.is_empty() {
            return Err(usage!(
                "there is nothing to train on\nGive a command that does typical work, as in --train '{{bin}} input.txt', \
                 or write a recipe with `pgoforge init`."
            ));
        }
        let project = self.builder.project();
        self.workspace.check_out_folder(&[&project.programs[..], &[bundle::FILE_NAME.into()]].concat())?;
        let survey = self.builder.survey(self.store())?;
        let Some(first) = survey.usable.first() else {
            return Err(survey
                .missing
                .into_iter()
                .next()
                .map_or_else(|| usage!("no compiler fits this recipe"), Missing::into_error));
        };
        super::factor::check_asked(self)?;
        if first.notes.is_empty() {
            record.notes.extend(
                survey.missing.iter().map(|missing| format!("{} was used, because {missing}", first.label)),
            );
        }
        record.notes.extend(self.recipe().notes.iter().cloned());
        record.tools.clone_from(&project.tools);
        record.subject = Some(self.subject(&project.programs));
        Ok(survey.usable)
    }

    pub fn subject(&self, programs: &[PathBuf]) -> Subject {
        let project = self.builder.project();
        Subject {
            name: files::name_of(programs.first().unwrap_or(&self.source.root)),
            version: project.version.clone(),
            source: self.source.label.clone(),
            source_digest: self.snapshot.digest.to_string(),
            system: project.system.clone(),
            target: project.target.clone(),
        }
    }

    /// The existing binary that the recipe names, or else the project's own release build.
    pub fn generic(&self, record: &mut Record) -> Result<Variant> {
        let recipe = self.recipe();
        let Some(path) = &recipe.build.generic else {
            let generic = self.site().build("generic", &*self.builder, None, None)?.variant;
            record.subject = Some(self.subject(&generic.programs));
            return Ok(generic);
        };
        let beside = recipe.folder.join(path);
        let path = if beside.exists() || path.components().count() > 1 { &beside } else { path };
        let generic = Variant::existing("generic", path)
            .map_err(|error| recipe.origin.at("build.generic").error(error))?;
        generic.with_siblings(self.builder.project().programs.iter().skip(1))
    }

    /// Sets up every workload and tries it with the generic build, so that a broken one is found
    /// before the second long build.
    pub fn try_workloads(&self, generic: &Variant, record: &mut Record) -> Result<Workloads> {
        let mut workloads = self.workloads.clone();
        for workload in workloads.train.iter_mut().chain(&mut workloads.held_out) {
            if workload.spec.is_cargo_test() {
                workload.use_harnesses(self.builder.harnesses(&workload.spec.run, &self.site())?);
            }
            workload.set_up(generic, Some((&self.source, &self.snapshot.identity)), self.store())?;
        }
        let all = workloads.all();
        let tried = self.store().events.stage("try the workloads", || {
            for_each_workload(&all, |workload| Ok(workload.baseline(generic, self.store())?.facts.own))
        })?;
        if !tried.iter().any(|own| own.compared) {
            gates::outputs(&all, &tried, record)?;
        }
        record.notes.extend(shared_input(&workloads).into_iter().chain(unnamed_programs(&all, generic)));
        Ok(workloads)
    }
}

/// Held-out work that also trains is not held out.
fn shared_input(workloads: &Workloads) -> Option<String> {
    let runs = |workload: &Workload| -> Vec<String> {
        let inputs: Vec<_> = workload.cases.iter().flat_map(|case| &case.input).map(files::text_of).collect();
        if inputs.is_empty() {
            vec![format!("{} {:?} {:?}", workload.spec.run, workload.spec.stdin, workload.spec.env)]
        } else {
            inputs
        }
    };
    let trained: std::collections::HashSet<_> = workloads.train.iter().flat_map(runs).collect();
    let seen =
        workloads.held_out.iter().filter(|workload| runs(workload).iter().any(|run| trained.contains(run)));
    let names: Vec<_> = seen.map(|workload| format!("`{}`", workload.name())).collect();
    (!names.is_empty()).then(|| {
        format!("The figures for {} come from training input, and flatter the result.", names.join(", "))
    })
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
