//! The library's way in: one value for each command's arguments, and one method for each command.

mod doctor;
mod history;
mod init;
mod profile;
mod stages;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use doctor::{Diagnosis, Finding};
pub use history::{History, Listing};
pub use init::Scaffold;
pub use profile::{ProfileDiff, ProfileSummary};

use crate::builder::Variant;
use crate::error::{Error, Result, usage};
use crate::lab::{self, Builds};
use crate::package;
use crate::pipeline::{self, Goal, Plan, RecipeSource, Settings, Subject, Workspace, benchmark};
use crate::process::Cancel;
use crate::recipe::Recipe;
use crate::record::{Event, Events, Record};
use crate::store::{self, Out, Store};
use crate::workload::{Conditions, Template, for_each_workload};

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
            profile_from: None,
            given: Vec::new(),
            time_limit: None,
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

    /// Takes the profile and the factors from a bundle, as `--profile-from` does.
    pub fn profile_from(mut self, bundle: impl Into<PathBuf>) -> Self {
        self.0.profile_from = Some(bundle.into());
        self
    }

    /// Makes the `{input}` of each [`Job::bench`] command from a template, as `--template` does.
    pub fn input_from_template(self, template: &str, lines: u64) -> Self {
        self.generated([("template", Some(template))], lines)
    }

    /// Makes it with a command that prints a file for `{size}` and `{seed}`, as `--generate` does.
    pub fn input_from_command(self, command: &str, extension: Option<&str>, lines: u64) -> Self {
        self.generated([("command", Some(command)), ("extension", extension)], lines)
    }

    fn generated<const N: usize>(mut self, keys: [(&str, Option<&str>); N], lines: u64) -> Self {
        let given = keys
            .into_iter()
            .filter_map(|(key, text)| Some(format!("{key} = {}\n", toml::Value::from(text?))));
        self.0.flags.generate = Some(given.collect::<String>() + &format!("lines = {lines}"));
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

    /// Stops a command with [`Error::OutOfTime`] once it has taken this long, as `--time-limit` does.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.0.time_limit = Some(limit);
        self
    }

    /// Calls `observer` with each event, from any thread.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.0.observer = Arc::new(observer);
        self
    }

    /// Builds, trains, optimizes, checks, benchmarks and publishes the subject.
    pub fn run(&self) -> Result<Record> {
        self.recorded("run", |workspace, record| pipeline::run(workspace, Goal::Published, record))
    }

    fn recorded(
        &self,
        command: &str,
        work: impl FnOnce(&Workspace, &mut Record) -> Result<()>,
    ) -> Result<Record> {
        self.recorded_after(command, |_| {}, work)
    }

    /// `adjust` changes the recipe first.
    fn recorded_after(
        &self,
        command: &str,
        adjust: fn(&mut Recipe),
        work: impl FnOnce(&Workspace, &mut Record) -> Result<()>,
    ) -> Result<Record> {
        let cancel =
            Cancel::current().until(self.0.time_limit.and_then(|limit| Instant::now().checked_add(limit)));
        let result = cancel.over(|| {
            let mut workspace = self.0.open()?;
            adjust(&mut workspace.recipe);
            let record = workspace.recorded(command, |record| work(&workspace, record));
            // A store that could not be trimmed changes no outcome.
            let _ = workspace.store.prune(workspace.recipe.cache.size.0);
            record
        });
        result.map_err(|error| {
            if matches!(error, Error::Interrupted) && cancel.is_overdue() { Error::OutOfTime } else { error }
        })
    }

    /// Packs the result in the out folder as a release archive, and checks an unpacked copy.
    pub fn package(&self) -> Result<Record> {
        let (run, settings) = package::of_run(&self.0)?;
        Self(settings).recorded("package", |workspace, record| package::package(workspace, &run, record))
    }

    /// What [`Job::run`] would do. This fetches the source, and builds none of it.
    pub fn plan(&self) -> Result<Plan> {
        Plan::of(&self.0.open()?)
    }

    /// Times each candidate against `baseline` on the held-out workloads.
    pub fn compare(&self, baseline: impl AsRef<Path>, candidates: &[impl AsRef<Path>]) -> Result<Record> {
        let binaries = [vec![baseline.as_ref().into()], paths(candidates)?].concat();
        self.recorded("compare", |workspace, record| benchmark::compare(workspace, &binaries, record))
    }

    /// Holds each binary to the recipe's expectations between modes.
    pub fn check(&self, binaries: &[impl AsRef<Path>]) -> Result<Record> {
        self.recorded("check", |workspace, record| benchmark::check(workspace, &paths(binaries)?, record))
    }

    /// Finds how each binary's time and memory grow with the size of the held-out workloads.
    pub fn scale(&self, binaries: &[impl AsRef<Path>]) -> Result<Record> {
        self.recorded("scale", |workspace, record| lab::scale(workspace, &paths(binaries)?, record))
    }

    /// Finds the build at which the speed of the held-out workloads changed.
    pub fn bisect(&self, builds: &Builds) -> Result<Record> {
        self.recorded("bisect", |workspace, record| lab::bisect(workspace, builds, record))
    }

    /// Builds and times the combinations of the recipe's `[study.factors]`.
    pub fn study(&self) -> Result<Record> {
        self.recorded("study", lab::study)
    }

    /// The releases that were kept.
    pub fn history(&self) -> Result<History> {
        History::open(&self.0)
    }

    /// Draws the reports of a record again, in the out folder or else beside the record.
    pub fn report(&self, path: impl AsRef<Path>) -> Result<Record> {
        let (path, mut record) = (path.as_ref(), Record::read(path.as_ref())?);
        let beside =
            if path.is_dir() { path.into() } else { store::files::real_path(path)?.with_file_name("") };
        let folder = store::files::real_path(self.0.out.as_ref().unwrap_or(&beside))?;
        // The reports of a command other than `run` may be in a folder below the out folder.
        let above =
            folder.parent().filter(|_| folder.ends_with(&record.command)).map(Out::new).transpose()?;
        let out = above
            .filter(|above| above.owns()(&folder.join("report.json")))
            .map_or_else(|| Out::new(&folder), Ok)?;
        let below = folder.strip_prefix(&out.folder).unwrap_or("".as_ref());
        out.publish(
            &Events::new(self.0.observer.clone()),
            |_| false,
            |staging| record.draw(&staging.join(below)),
        )?;
        record.folder = folder;
        Ok(record)
    }

    /// The folder of the subject's source, fetched if need be.
    pub fn source(&self) -> Result<PathBuf> {
        Ok(self.0.open()?.source()?.root)
    }

    /// The generic build's program, built if need be.
    pub fn generic(&self) -> Result<PathBuf> {
        let workspace = self.0.open()?;
        let subject = Subject::open(&workspace)?;
        let named = workspace.named_generic(&subject.recipe, &subject.builder.project().programs)?;
        Ok(named.map_or_else(|| subject.release_build(), Ok)?.paths().remove(0))
    }

    /// Runs each training workload with a binary that was instrumented elsewhere, with `env` set.
    pub fn exercise(&self, binary: impl AsRef<Path>, env: &[(String, String)]) -> Result<()> {
        let workspace = self.0.open()?;
        let variants: Vec<Variant> = workspace.existing(&[binary.as_ref().into()])?;
        let workloads = workspace.ready(&workspace.recipe.train, &variants[0], &Default::default())?;
        let conditions = Conditions { collect: env, ..Conditions::default() };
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

    /// Writes a new file in the project, and gives its path.
    pub fn init(&self, scaffold: Scaffold) -> Result<PathBuf> {
        init::write(&self.0, scaffold)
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

fn paths(binaries: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    if binaries.is_empty() {
        return Err(usage!("there is no binary to time"));
    }
    Ok(binaries.iter().map(|path| path.as_ref().into()).collect())
}

/// A source file of about `lines` lines, from a built-in template or a template file.
pub fn generate(template: &str, lines: u64, seed: u64) -> Result<String> {
    Template::find(template, ".".as_ref(), &Default::default())?.generator()?.file(lines, seed)
}
