//! A recipe with its work and out folders: what every command starts by opening.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::builder::{self, Runner, Variant};
use crate::error::{Error, Result, usage};
use crate::process::machine;
use crate::recipe::{FILE_NAME, Flags, Places, Recipe, System, WorkloadSpec, builtin};
use crate::record::{Archive, Event, Events, FORMAT, Record};
use crate::report;
use crate::source::Source;
use crate::store::{Digest, Out, Store, files};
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
    pub profile_from: Option<PathBuf>,
    /// Files that the command was given, which are no part of a source that they lie in.
    pub given: Vec<PathBuf>,
    pub observer: std::sync::Arc<dyn Fn(&Event) + Send + Sync>,
}

pub struct Workspace {
    pub settings: Settings,
    pub recipe: Recipe,
    pub store: Store,
    pub out: Out,
}

impl Settings {
    pub fn recipe(&self) -> Result<Recipe> {
        match &self.recipe {
            RecipeSource::Builtin(name) => {
                builtin::load(name, &self.named_work().unwrap_or_default(), &self.flags)
            }
            RecipeSource::Path(path) => Recipe::load(path, &self.flags),
            RecipeSource::None => {
                Recipe::parse(None, &files::real_path(".".as_ref())?.join(FILE_NAME), &self.flags)
            }
        }
    }

    /// A built-in recipe has no folder of its own, so its work folder is in the current one.
    fn named_work(&self) -> Option<PathBuf> {
        self.work.clone().or(matches!(self.recipe, RecipeSource::Builtin(_)).then(|| ".pgoforge".into()))
    }

    /// The recipe, the work folder and the out folder, without touching any of them.
    pub fn locate(&self) -> Result<(Recipe, PathBuf, Out)> {
        let (recipe, work) = (self.recipe()?, self.named_work());
        let work = work.map_or_else(|| default_work_folder(&recipe), Ok)?;
        let out = Out::new(&self.out.clone().unwrap_or(work.join("dist")))?;
        Ok((recipe, work, out))
    }

    pub fn open(&self) -> Result<Workspace> {
        let events = Events::new(self.observer.clone());
        let (recipe, work, out) = self.locate()?;
        if out.folder.starts_with(files::real_path(&work.join("store"))?) {
            return Err(usage!("--out cannot lie inside the work folder's `store`"));
        }
        let store = Store::open(&work, events)?;
        if matches!(self.recipe, RecipeSource::Builtin(_)) {
            builtin::unpack(&store)?;
        }
        Ok(Workspace { settings: Self { work: Some(work), ..self.clone() }, recipe, store, out })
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
        programs: (&[PathBuf], &Runner),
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
            return Err(usage!(
                "there is nothing to time; give a command, as in --bench '{{bin}} input.txt'"
            ));
        }
        let mut workloads = self.ready(&self.recipe.bench, first, &self.real_runner()?)?;
        workloads.iter_mut().for_each(|workload| workload.is_for_others = true);
        Ok(workloads)
    }

    /// The runner for binaries that are only to be timed, which an emulator cannot do.
    pub fn real_runner(&self) -> Result<Runner> {
        let build = &self.recipe.build;
        let runner = Runner::find(build, build.target.as_deref().unwrap_or_default(), None)?;
        if runner.is_emulated {
            return Err(usage!("times taken under emulation say nothing; run this on the real machine"));
        }
        Ok(runner)
    }

    pub fn require_training(&self) -> Result<()> {
        if self.recipe.train.is_empty() {
            return Err(usage!(
                "there is nothing to train on\nGive a command that does typical work, as in --train '{{bin}} input.txt', \
                 or write a recipe with `pgoforge init`."
            ));
        }
        Ok(())
    }

    /// The recipe with further `KEY=VALUE` settings over it.
    pub fn recipe_with(&self, further: &[String]) -> Result<Recipe> {
        let mut settings = self.settings.clone();
        settings.flags.set.extend(further.iter().cloned());
        settings.recipe()
    }

    /// Binaries that someone else built, each with the recipe's further programs beside it.
    pub fn existing(&self, binaries: &[PathBuf]) -> Result<Vec<Variant>> {
        self.check_out_folder(&[])?;
        let further: Vec<_> = self.recipe.build.bin.iter().skip(1).map(PathBuf::from).collect();
        binaries
            .iter()
            .map(|path| Variant::existing(&files::text_of(path), path)?.with_siblings(&further))
            .collect()
    }

    /// The existing binary that `recipe` names as its generic build, with the rest of `programs` beside it.
    pub fn named_generic(&self, recipe: &Recipe, programs: &[PathBuf]) -> Result<Option<Variant>> {
        let Some(path) = &recipe.build.generic else { return Ok(None) };
        let beside = recipe.folder.join(path);
        let path = if beside.exists() || path.components().count() > 1 { &beside } else { path };
        let generic = Variant::existing("generic", path)
            .map_err(|error| recipe.origin.at("build.generic").error(error))?;
        generic.with_siblings(programs.iter().skip(1)).map(Some)
    }

    /// Resolves `specs`, and sets them up with `variant`.
    pub fn ready(&self, specs: &[WorkloadSpec], variant: &Variant, runner: &Runner) -> Result<Vec<Workload>> {
        let mut workloads = self.workloads(specs, None, (&variant.programs, runner))?;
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
            notes: self.recipe.notes.clone(),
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
        let write =
            |out: Out| out.publish(&self.store.events, |_| true, |staging| record.write_reports(staging));
        if files::remove(&record.folder).and_then(|()| Out::new(&record.folder)).and_then(write).is_ok() {
            self.store.events.send(Event::FailureReport(record.folder.join("report.html")));
        }
        Err(if is_gate { Error::Gate(Box::new(record)) } else { error })
    }

    /// Publishes the reports of a command other than `run`, below a run's result if one is there.
    pub fn publish_reports(&self, record: &mut Record) -> Result<()> {
        self.publish_with(record, |_, _| Ok(()))
    }

    /// As [`Workspace::publish_reports`], with the archive of this `name` that `write` makes.
    pub fn publish_archive(
        &self,
        name: &str,
        record: &mut Record,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        self.publish_with(record, |staging, record| {
            self.store.events.stage(&format!("write {name}"), || write(&staging.join(name)))?;
            self.enter_archive(&staging.join(name), record)
        })
    }

    /// Enters a file that is about to be published.
    pub fn enter_archive(&self, file: &Path, record: &mut Record) -> Result<()> {
        let (size, sha256) = (files::size(file)?, Digest::of_file(file)?.to_string());
        record.archives.push(Archive { path: self.out.folder.join(files::name_of(file)), size, sha256 });
        Ok(())
    }

    pub fn publish_with(
        &self,
        record: &mut Record,
        stage: impl FnOnce(&Path, &mut Record) -> Result<()>,
    ) -> Result<()> {
        let earlier = Record::read(&self.out.folder)
            .ok()
            .filter(|_| self.out.own_files().contains(Path::new(report::FILES[0])));
        let holds_result = earlier.is_some_and(|earlier| earlier.has_result());
        let below = PathBuf::from(if holds_result { &record.command } else { "" });
        self.out.publish(
            &self.store.events,
            |_| false,
            |staging| {
                stage(staging, record)?;
                record.folder = self.out.folder.join(&below).components().collect();
                record.stages = self.store.events.timeline();
                record.write_reports(&staging.join(below))
            },
        )
    }

    /// Fails now if publishing the reports, or `also`, would later be refused.
    pub fn check_out_folder(&self, also: &[PathBuf]) -> Result<()> {
        self.out.check_free(report::FILES.iter().map(Path::new).chain(also.iter().map(PathBuf::as_path)))
    }
}
