//! A recipe with its work and out folders: what every command starts by opening.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::builder::{self, Variant};
use crate::error::{Error, Result, survivable};
use crate::process::machine;
use crate::recipe::{FILE_NAME, Flags, Places, Recipe, System, WorkloadSpec, builtin};
use crate::record::{Event, Events, FORMAT, Record};
use crate::report;
use crate::source::Source;
use crate::store::{Out, Store, files};
use crate::workload::Workload;

/// Where a command's recipe comes from.
#[derive(Clone, Debug)]
pub enum RecipeSource {
    /// A recipe, or a project folder that may hold one.
    Path(PathBuf),
    Builtin(String),
    /// Flags alone, in the current folder.
    None,
}

/// A command's arguments.
#[derive(Clone)]
pub struct Settings {
    pub recipe: RecipeSource,
    pub flags: Flags,
    pub out: Option<PathBuf>,
    pub work: Option<PathBuf>,
    pub observer: std::sync::Arc<dyn Fn(&Event) + Send + Sync>,
}

pub struct Workspace {
    pub recipe: Recipe,
    pub store: Store,
    pub out: Out,
}

impl Settings {
    /// The recipe, the work folder and the out folder, without touching any of them.
    pub fn locate(&self) -> Result<(Recipe, PathBuf, Out)> {
        let here = || files::real_path(".".as_ref());
        let (recipe, work) = match &self.recipe {
            RecipeSource::Builtin(name) => {
                let work = self.work.clone().map_or_else(|| here().map(|here| here.join(".pgoforge")), Ok)?;
                (builtin::load(name, &work, &self.flags)?, Some(work))
            }
            RecipeSource::Path(path) => (Recipe::load(path, &self.flags)?, self.work.clone()),
            RecipeSource::None => {
                (Recipe::parse(None, &here()?.join(FILE_NAME), &self.flags)?, self.work.clone())
            }
        };
        let work = work.map_or_else(|| default_work_folder(&recipe), Ok)?;
        let out = Out::new(&self.out.clone().unwrap_or(work.join("dist")))?;
        Ok((recipe, work, out))
    }

    pub fn open(&self) -> Result<Workspace> {
        let events = Events::new(self.observer.clone());
        let (recipe, work, out) = self.locate()?;
        if out.folder.starts_with(files::real_path(&work.join("store"))?) {
            return Err(crate::error::usage!("--out cannot lie inside the work folder's `store`"));
        }
        let store = Store::open(&work, events)?;
        if matches!(self.recipe, RecipeSource::Builtin(_)) {
            builtin::unpack(&store)?;
        }
        Ok(Workspace { recipe, store, out })
    }
}

fn default_work_folder(recipe: &Recipe) -> Result<PathBuf> {
    if recipe.source.is_local() && recipe.build.system.is_none_or(|system| system == System::Cargo) {
        let source = Source::local(&recipe.source, &recipe.folder, &recipe.origin.at("source"))?;
        if builder::detect(&recipe.build, &source.root) == Some(System::Cargo) {
            return Ok(builder::target_folder(&source.root)?.join("pgoforge"));
        }
    }
    Ok(recipe.folder.join(".pgoforge"))
}

impl Workspace {
    pub fn source(&self) -> Result<Source> {
        Source::locate(
            &self.recipe.source,
            &self.recipe.folder,
            &self.recipe.origin.at("source"),
            &self.store,
        )
    }

    /// Finds the inputs of `specs`, fetching the trees that they name.
    pub fn workloads(
        &self,
        specs: &[WorkloadSpec],
        source: Option<&Source>,
        programs: &[PathBuf],
    ) -> Result<Vec<Workload>> {
        let recipe = &self.recipe;
        let text = serde_json::to_string(specs).unwrap_or_default();
        let mut places = Places::default()
            .with("jobs", crate::process::cores().to_string())
            .with("recipe", &recipe.folder);
        if let Some(source) = source {
            places = places.with("source", &source.root);
        } else if text.contains("{source}") {
            places = places.with("source", self.source()?.root);
        }
        for (name, spec) in &recipe.corpus {
            let place = format!("corpus.{name}");
            if text.contains(&format!("{{{place}}}")) {
                places = places.with(
                    &place,
                    Source::locate(spec, &recipe.folder, &recipe.origin.at(&place), &self.store)?.root,
                );
            }
        }
        specs.iter().map(|spec| Workload::resolve(spec, &places, programs, &self.store)).collect()
    }

    /// The recipe's held-out workloads, ready to run with binaries that someone else built.
    pub fn held_out(&self, first: &Variant) -> Result<Vec<Workload>> {
        if self.recipe.bench.is_empty() {
            return Err(crate::error::usage!(
                "there is nothing to time; give a command, as in --bench '{{bin}} input.txt'"
            ));
        }
        self.ready(&self.recipe.bench, first)
    }

    /// Resolves `specs`, and sets them up with `variant`.
    pub fn ready(&self, specs: &[WorkloadSpec], variant: &Variant) -> Result<Vec<Workload>> {
        let mut workloads = self.workloads(specs, None, &variant.programs)?;
        let compiles_itself = specs.iter().any(|spec| spec.self_compile.is_some());
        let source = compiles_itself.then(|| self.source()).transpose()?;
        let identity = source.as_ref().map(|source| source.digest()).transpose()?;
        let own = source.as_ref().zip(identity.as_ref());
        workloads.iter_mut().try_for_each(|workload| workload.set_up(variant, own, &self.store))?;
        Ok(workloads)
    }

    /// Runs a command that makes a record. If it fails, its report goes to the work folder, and
    /// whatever is in the out folder stays as it is.
    pub fn recorded(&self, command: &str, work: impl FnOnce(&mut Record) -> Result<()>) -> Result<Record> {
        let mut record = Record {
            format: FORMAT,
            pgoforge: env!("CARGO_PKG_VERSION").into(),
            command: command.into(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: machine(),
            ..Record::default()
        };
        let error = match work(&mut record) {
            Ok(()) => return Ok(record),
            Err(error @ (Error::Usage(_) | Error::Interrupted)) => return Err(error),
            Err(error) => error,
        };
        let is_gate = matches!(error, Error::Gate(_));
        record.failure = (!is_gate).then(|| error.to_string());
        record.stages = self.store.events.timeline();
        record.folder = self.store.path("failed");
        // On a full disk, the first error is the one to show.
        if survivable(record.write_reports(&record.folder)).is_ok() {
            self.store.events.send(Event::FailureReport(record.folder.join("report.md")));
        }
        Err(if is_gate { Error::Gate(Box::new(record)) } else { error })
    }

    /// Publishes the reports of a command other than `run`, below a run's result if one is there.
    pub fn publish_reports(&self, record: &mut Record) -> Result<()> {
        let holds_result = self.out.own_files().contains(Path::new(crate::profile::bundle::FILE_NAME));
        let below = PathBuf::from(if holds_result { &record.command } else { "" });
        record.folder = self.out.folder.join(&below).components().collect();
        record.stages = self.store.events.timeline();
        self.out.publish(&self.store.events, |_| false, |staging| record.write_reports(&staging.join(below)))
    }

    /// Fails now if publishing the reports, or `also`, would later be refused.
    pub fn check_out_folder(&self, also: &[PathBuf]) -> Result<()> {
        self.out.check_free(report::FILES.iter().map(Path::new).chain(also.iter().map(PathBuf::as_path)))
    }
}
