//! The library's way in: one value for each command's arguments, and one method for each command.

mod doctor;
mod init;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use doctor::{Diagnosis, Finding};

use crate::builder::Variant;
use crate::error::Result;
use crate::pipeline::{self, Plan, RecipeSource, Session, Settings};
use crate::record::{Event, Events, Record};
use crate::store::{self, Store};
use crate::workload::{Conditions, for_each_workload};

/// A recipe and the flags laid over it.
///
/// No method prints or exits. Progress goes to [`Job::on_event`].
#[derive(Clone)]
#[must_use]
pub struct Job(Settings);

/// Flags alone, in the current folder. Any recipe there is not read.
impl Default for Job {
    fn default() -> Self {
        Self(Settings {
            recipe: RecipeSource::None,
            flags: Default::default(),
            out: None,
            work: None,
            observer: Arc::new(|_| {}),
        })
    }
}

impl Job {
    /// The recipe at `path`, or the project in that folder with its `pgoforge.toml` if it has one.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(Settings { recipe: RecipeSource::Path(path.into()), ..Self::default().0 })
    }

    /// One of the recipes that come with pgoforge.
    pub fn builtin(name: impl Into<String>) -> Self {
        Self(Settings { recipe: RecipeSource::Builtin(name.into()), ..Self::default().0 })
    }

    /// Adds a training command, as `--train` does.
    pub fn train(mut self, command: impl Into<String>) -> Self {
        self.0.flags.train.push(command.into());
        self
    }

    /// Adds a held-out command, as `--bench` does.
    pub fn bench(mut self, command: impl Into<String>) -> Self {
        self.0.flags.bench.push(command.into());
        self
    }

    /// Times only the named workloads, which may be training ones, as `--workload` does.
    pub fn workload(mut self, name: impl Into<String>) -> Self {
        self.0.flags.only.push(name.into());
        self
    }

    /// Adds a program to ship, as `--bin` does.
    pub fn bin(mut self, name: impl Into<String>) -> Self {
        self.0.flags.bin.push(name.into());
        self
    }

    /// Overrides a recipe key with `KEY=VALUE`, as `--set` does.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.0.flags.set.push(setting.into());
        self
    }

    /// Where results are published.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.out = Some(folder.into());
        self
    }

    /// Where builds, profiles and logs are kept.
    pub fn work_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.work = Some(folder.into());
        self
    }

    /// Calls `observer` with each event, from any thread.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.0.observer = Arc::new(observer);
        self
    }

    /// Builds, trains, optimizes, checks, benchmarks and publishes the subject.
    pub fn run(&self) -> Result<Record> {
        let workspace = self.0.open()?;
        workspace.recorded("run", |record| pipeline::run(&workspace, record))
    }

    /// What [`Job::run`] would do. This fetches the source, and builds none of it.
    pub fn plan(&self) -> Result<Plan> {
        Plan::of(&Session::open(&self.0.open()?)?)
    }

    /// Times each candidate against `baseline` on the held-out workloads.
    pub fn compare(&self, baseline: impl AsRef<Path>, candidates: &[impl AsRef<Path>]) -> Result<Record> {
        let binaries: Vec<_> = [baseline.as_ref()]
            .into_iter()
            .chain(candidates.iter().map(AsRef::as_ref))
            .map(PathBuf::from)
            .collect();
        if candidates.is_empty() {
            return Err(crate::error::usage!(
                "there is no candidate to compare with {}",
                binaries[0].display()
            ));
        }
        let workspace = self.0.open()?;
        workspace.recorded("compare", |record| pipeline::compare(&workspace, &binaries, record))
    }

    /// The folder of the subject's source, fetched if need be.
    pub fn source(&self) -> Result<PathBuf> {
        Ok(self.0.open()?.source()?.root)
    }

    /// The generic build's program, built if need be.
    pub fn generic(&self) -> Result<PathBuf> {
        let workspace = self.0.open()?;
        Ok(Session::open(&workspace)?.generic(&mut Record::default())?.paths().remove(0))
    }

    /// Runs each training workload with a binary that was instrumented elsewhere, with `env` set.
    pub fn exercise(&self, binary: impl AsRef<Path>, env: &[(String, String)]) -> Result<()> {
        let workspace = self.0.open()?;
        let variants: Vec<Variant> = workspace.existing(&[binary.as_ref().into()])?;
        let workloads = workspace.ready(&workspace.recipe.train, &variants[0])?;
        let conditions = Conditions { collect: env, exact_memory: false };
        for_each_workload(&workloads.iter().collect::<Vec<_>>(), |workload| {
            workload.for_each_case(|index| {
                workload.run(index, &variants[0], &workspace.store, conditions)?.expected().map(drop)
            })
        })
        .map(drop)
    }

    /// Looks for the tools that the subject needs, and with `install` installs those that are missing.
    pub fn doctor(&self, install: bool) -> Result<Diagnosis> {
        doctor::examine(&self.0, install)
    }

    /// Writes a commented recipe for the project, and gives its path.
    pub fn init(&self) -> Result<PathBuf> {
        init::write(&self.0)
    }

    /// Removes what pgoforge made in the work and out folders, and nothing else.
    pub fn clean(&self) -> Result<()> {
        let (_, work, out) = self.0.locate()?;
        let is_ours = work.join("store").join(store::MARKER).exists();
        let store = is_ours.then(|| Store::open(&work, Events::new(self.0.observer.clone()))).transpose()?;
        out.clean()?;
        store.map_or(Ok(()), Store::destroy)
    }
}
