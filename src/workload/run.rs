//! One run of one case against one variant.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::parts::{Kind, PartFiles};
use super::{Case, Conditions, Workload};
use crate::builder::Variant;
use crate::error::{At, Error, Result, failed, survivable};
use crate::process::{Cmd, Ending, Limits, Outcome, RUN_FOLDER, Signal, free_memory, tail};
use crate::recipe::{CommandLine, Places, Role, Server};
use crate::store::{Key, Store, files};
use crate::toolchain::SAVE_AND_DIE;

/// The most that one run may print.
pub(super) const MOST_OUTPUT: u64 = 1 << 30;
/// Short of what would make the kernel start ending programs, pgoforge among them.
static MOST_MEMORY: LazyLock<u64> = LazyLock::new(|| free_memory() / 10 * 9);
/// How much of the end of each stream is searched for a pattern.
const MOST_SEARCHED: u64 = 16 << 20;
/// How long a server has between its stop signal and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// The part of the output that `-o` names.
const NAMED_OUTPUT: &str = "the file that it writes";

/// A finished run. Its files last as long as it does.
pub struct Run<'a> {
    pub outcome: Outcome,
    pub(super) workload: &'a Workload,
    pub(super) index: usize,
    pub(super) variant: &'a Variant,
    pub(super) store: &'a Store,
    pub(super) folder: PathBuf,
    /// For a program: the folder that it was compiled into.
    pub(super) emitted: Option<PathBuf>,
    /// Of the watched files and the one that `-o` names, those that this run wrote, each by its name in messages.
    pub(super) written_elsewhere: PartFiles,
    /// For each of its commands but a server.
    time_limit: Duration,
    /// False for a phase's command, which need not print what the whole does.
    is_whole: bool,
    places: Places,
    pub(super) cmd: Option<Cmd>,
}

impl Workload {
    /// `collect` is for a runner that must be told the variables which it is to pass on.
    pub(super) fn places_for(
        &self,
        case: &Case,
        variant: &Variant,
        collect: &[(String, String)],
        store: &Store,
    ) -> Result<Places> {
        Ok(self.places_of(case, variant, &self.runner.front(collect, &self.spec.folder, store)?))
    }

    /// With these words of a `runner` in front of each program.
    pub(super) fn places_of(&self, case: &Case, variant: &Variant, runner: &[String]) -> Places {
        let places = variant.places_behind(runner, self.places.clone());
        let given = [("input", &case.input), ("data", &case.data)];
        let given = given.into_iter().filter_map(|(name, path)| Some((name, path.as_ref()?)));
        given.fold(places, |places, (name, path)| places.with(name, path))
    }

    /// One of the workload's commands. It does not train unless it is told to.
    pub(super) fn command(&self, words: &[String], places: &Places, variant: &Variant, folder: &Path) -> Cmd {
        let limits = self.limits(self.spec.timeout.0);
        let mut cmd = Cmd::from_words(places.fill_words(words)).folder(folder).limits(limits);
        // A backtrace shows inlining, and so differs between builds that both work.
        cmd = cmd
            .without_env("RUST_BACKTRACE")
            .without_env("GCOV_PREFIX")
            .hidden_env([("LLVM_PROFILE_FILE", "/dev/null")]);
        cmd = cmd.secret_env(self.spec.env.iter().map(|(name, value)| (name, places.fill(value))));
        match variant.paths().first() {
            Some(program) => {
                cmd.hidden_env([("PGOFORGE_BIN", program)]).first_on_path(program.parent().unwrap_or(program))
            }
            None => cmd,
        }
    }

    fn limits(&self, time: Duration) -> Limits {
        let memory = self.spec.memory.map_or(*MOST_MEMORY, |size| size.0);
        Limits { time: Some(time), memory: Some(memory), output: Some(MOST_OUTPUT) }
    }

    /// Runs case number `index`, however it ends. Its folders have the same paths for every variant and command.
    pub fn run<'a>(
        &'a self,
        index: usize,
        variant: &'a Variant,
        store: &'a Store,
        conditions: Conditions<'_>,
    ) -> Result<Run<'a>> {
        self.run_as(None, index, variant, store, conditions)
    }

    /// As [`Workload::run`], with a phase's command in place of the workload's own.
    pub(super) fn run_as<'a>(
        &'a self,
        phase: Option<&CommandLine>,
        index: usize,
        variant: &'a Variant,
        store: &'a Store,
        conditions: Conditions<'_>,
    ) -> Result<Run<'a>> {
        let (case, emitted) = (&self.cases[index], self.emitted(index, variant, store)?);
        let name = Key::new(self.name()).with(&(self.spec.role == Role::Bench)).with(&self.identity).digest();
        let folder = store.scratch(&format!("{}-{index}", name.short()))?;
        // A folder costs about as much as starting a short program.
        let is_used = |name: &&str| self.spec.self_compile.is_some() || self.spec.mentions(name);
        ["out", "scratch"]
            .into_iter()
            .filter(is_used)
            .try_for_each(|name| files::create_folder(&folder.join(name)))?;
        let places = self
            .places_for(case, variant, conditions.collect, store)?
            .with("out", emitted.clone().unwrap_or(folder.join("out")))
            .with("scratch", folder.join("scratch"));
        let mut run = Run {
            outcome: Outcome::default(),
            workload: self,
            index,
            variant,
            store,
            folder,
            emitted,
            written_elsewhere: PartFiles::new(),
            time_limit: self.time_limit(index, variant, conditions),
            is_whole: phase.is_none(),
            places,
            cmd: None,
        };
        if let Some(source) = case.data.as_ref().filter(|_| self.spec.self_compile.is_some()) {
            files::copy_tree(source, &run.working_folder())?;
        }
        self.spec.before.iter().try_for_each(|before| run.aside(before))?;

        let mut cmd = match &case.harness {
            Some(tests) => self
                .command(&tests.words, &run.places, variant, &tests.folder)
                .limits(self.limits(run.time_limit))
                .hidden_env(tests.aim_at(variant)?),
            None => run.command(phase.unwrap_or(&self.spec.run)),
        };
        let stdin = self.spec.stdin.as_ref().map(|file| run.working_folder().join(run.places.fill(file)));
        cmd = cmd.stdin(stdin).hidden_env(conditions.collect.iter().cloned());
        let shared = self.spec.shared_output().map(|file| run.working_folder().join(run.places.fill(file)));
        let shared = shared.map(|file| files::real_path(&file)).transpose()?;
        let watched = conditions.watch.iter().filter(|file| Some(*file) != shared.as_ref());
        let watched = watched.map(|file| (self.part_of(file), file.clone()));
        let watched = watched.chain(shared.clone().map(|file| ((NAMED_OUTPUT.into(), Kind::Asked), file)));
        let watched: Vec<_> = watched.map(|(part, file)| (files::stamp(&file), part, file)).collect();
        let (outcome, cmd) = match &self.spec.server {
            Some(server) => run.serve(&cmd.limits(self.limits(self.spec.timeout.0)), server, conditions)?,
            None if conditions.exact_memory => {
                (run.finish(&cmd.clone().launched_by(&store.launcher(), run.folder.join("usage")))?, cmd)
            }
            None => (run.finish(&cmd)?, cmd),
        };
        (run.outcome, run.cmd) = (outcome, Some(cmd));
        let written =
            watched.into_iter().filter(|(before, _, file)| file.is_file() && files::stamp(file) != *before);
        run.written_elsewhere = written.map(|(_, (part, kind), file)| (part, (kind, file))).collect();
        Ok(run)
    }
}

impl Run<'_> {
    /// This run, unless it ended in a way that the recipe does not expect.
    pub fn expected(self) -> Result<Self> {
        let (spec, cmd) = (&self.workload.spec, self.cmd.as_ref().expect("set when the run finished"));
        let failure = || self.failure(cmd, self.outcome, ["stdout", "stderr"]);
        if self.outcome.ending.code().is_some_and(|code| spec.status.contains(&code)) {
            return match spec.expect.as_ref().filter(|_| self.is_whole) {
                Some(pattern) if !pattern.0.is_match(&self.printed()?) => {
                    Err(failure()?.advise(format!("It did not print what `expect` asks for: {}", pattern.0)))
                }
                _ => Ok(self),
            };
        }
        let error = failure()?;
        Err(match self.outcome.ending.code() {
            Some(code) => {
                error.advise(format!("If that is meant to happen, add {code} to the workload's `status`."))
            }
            None if matches!(self.outcome.ending, Ending::OutOfTime(limit) if limit < spec.timeout.0) => {
                error
                    .advise("That is many times as long as the generic build takes, so it was taken to hang.")
            }
            None => error,
        })
    }

    /// The end of standard output, and then that of standard error.
    pub(super) fn printed(&self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for path in ["stdout", "stderr"].map(|name| self.folder.join(name)) {
            let read = File::open(&path).and_then(|mut file| {
                file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_SEARCHED)))?;
                file.read_to_end(&mut text)
            });
            read.at("read", &path)?;
            text.push(b'\n');
        }
        Ok(text)
    }

    pub(super) fn files_written_elsewhere(&self) -> BTreeSet<PathBuf> {
        self.written_elsewhere.values().map(|(_, file)| file.clone()).collect()
    }

    /// Where the subject, compiling itself, left the second-stage compiler.
    pub fn second_stage(&self) -> Option<PathBuf> {
        Some(self.working_folder().join(self.workload.spec.self_compile.as_ref()?))
    }

    /// Runs an untimed command beside the run, which must exit with 0.
    pub(super) fn aside(&self, line: &CommandLine) -> Result<()> {
        let cmd = self.command(line);
        let file = self.create("aside")?;
        let outcome = cmd.start(file.try_clone().at("open", &self.folder)?, file)?.wait()?;
        if outcome.ending.is_success() { Ok(()) } else { Err(self.failure(&cmd, outcome, ["aside"])?) }
    }

    fn working_folder(&self) -> PathBuf {
        match self.workload.spec.self_compile {
            Some(_) => self.folder.join("source"),
            None => self.workload.spec.folder.clone(),
        }
    }

    fn command(&self, line: &CommandLine) -> Cmd {
        let places = self.places.clone().with("stdout", self.folder.join("stdout"));
        let cmd = self.workload.command(line.words(), &places, self.variant, &self.working_folder());
        let cmd = cmd.limits(self.workload.limits(self.time_limit)).hidden_env([(RUN_FOLDER, &self.folder)]);
        if self.workload.spec.self_compile.is_none() {
            return cmd;
        }
        // With a warm cache, a compiler would have next to nothing to do.
        cmd.hidden_env([("XDG_CACHE_HOME", self.folder.join("scratch"))])
            .hidden_env([("CCACHE_DISABLE", "1")])
    }

    fn create(&self, name: &str) -> Result<File> {
        File::create(self.folder.join(name)).at("create", self.folder.join(name))
    }

    fn finish(&self, cmd: &Cmd) -> Result<Outcome> {
        cmd.start(self.create("stdout")?, self.create("stderr")?)?.wait()
    }

    /// Starts the server, drives it, and stops it. The time and the output are the client's, and
    /// the memory is the server's.
    fn serve(&self, cmd: &Cmd, server: &Server, conditions: Conditions<'_>) -> Result<(Outcome, Cmd)> {
        let log = self.create("server")?;
        let running = cmd.start(log.try_clone().at("open", &self.folder)?, log)?;
        let began = Instant::now();
        while let Err(unready) = survivable(self.aside(&server.ready))? {
            if running.has_ended() {
                return Err(self
                    .failure(cmd, running.wait()?, ["server"])?
                    .advise("The server ended before it was ready."));
            }
            if began.elapsed() > self.workload.spec.timeout.0.min(Duration::from_secs(120)) {
                return Err(failed!("the server never became ready: {unready}"));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let client = self.command(&server.client).hidden_env(conditions.collect.iter().cloned());
        let outcome = self.finish(&client)?;
        let signal = server.stop_signal().unwrap_or(Signal::SIGTERM);
        running.stop(
            if signal == Signal::SIGKILL && !conditions.collect.is_empty() { SAVE_AND_DIE } else { signal },
            GRACE,
        );
        Ok((Outcome { memory: running.wait()?.memory, ..outcome }, client))
    }

    /// Keeps the streams as a log, and describes the failure.
    fn failure<const N: usize>(&self, cmd: &Cmd, outcome: Outcome, streams: [&str; N]) -> Result<Error> {
        const MOST_KEPT: u64 = 16 << 20;
        let described = self.workload.describe(self.index);
        let log = self.store.log(&format!("{} {described}", self.variant.name))?;
        let mut kept = File::options().append(true).open(log.path()).at("open", log.path())?;
        let mut last_lines = String::new();
        for stream in streams.map(|name| self.folder.join(name)) {
            let copied =
                File::open(&stream).and_then(|file| std::io::copy(&mut file.take(MOST_KEPT), &mut kept));
            if copied.at("write", log.path())? > 0 {
                last_lines = tail(&stream);
            }
        }
        cmd.scrub(log.path(), 0)?;
        let error = cmd.failure(outcome.ending, &last_lines, Some(log.path()));
        let error = error.during(format!("{described} failed with the {} build", self.variant.name));
        Ok(match last_lines.contains(&files::text_of(self.store.path("build"))) {
            true => error.advise("The program leans on the folder that it was built in. Have it find its files through `{tree}`."),
            false => error,
        })
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
        self.store.sweep();
    }
}

impl Workload {
    /// For a program: the folder into which `variant` compiled case number `index`.
    pub fn emitted(&self, index: usize, variant: &Variant, store: &Store) -> Result<Option<PathBuf>> {
        let Some(compile) = &self.compiled_by else { return Ok(None) };
        let step = self.step(Key::new("emit").with(&compile.key).with(&index), variant, store, |folder| {
            let run = compile.run(index, variant, store, Conditions::default())?.expected()?;
            files::rename(&run.folder.join("out"), &folder.join("out"))
        })?;
        Ok(Some(step.folder.join("out")))
    }
}
