//! A workload as a recipe describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{choice, one_or_many};
use super::{CommandLine, Origin, Pattern, Places, Size, Time, TimePattern};
use crate::error::Result;

/// Whether a workload shapes the result or judges it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Role {
    #[default]
    Train,
    Bench,
}

choice! {
    /// What must be equal between the generic build and the result.
    Check { Output = "output", Status = "status" }
}

/// A command run against a variant.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkloadSpec {
    /// Filled in from the command when the recipe gives none.
    #[serde(skip_serializing)]
    pub name: String,
    pub run: CommandLine,
    /// Globs; one run for each file.
    #[serde(deserialize_with = "one_or_many")]
    pub inputs: Vec<String>,
    pub generate: Option<Generate>,
    /// Globs of further files that it reads.
    #[serde(deserialize_with = "one_or_many")]
    pub depends: Vec<String>,
    /// Globs of the files that it writes outside `{out}`. Without this key they are searched for.
    #[serde(deserialize_with = "some_globs", skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Vec<String>>,
    pub stdin: Option<String>,
    pub env: BTreeMap<String, String>,
    /// Runs once for each input, and writes to `{data}`.
    pub setup: Option<CommandLine>,
    /// Runs before every run, untimed.
    pub before: Option<CommandLine>,
    #[serde(deserialize_with = "one_or_many")]
    pub status: Vec<i32>,
    pub timeout: Time,
    pub memory: Option<Size>,
    #[serde(skip_serializing)]
    pub weight: f64,
    pub serial: bool,
    pub check: Check,
    pub check_command: Option<CommandLine>,
    /// What every run must print.
    pub expect: Option<Pattern>,
    /// Regular expressions, removed from each line of output before it is compared.
    #[serde(deserialize_with = "one_or_many")]
    pub ignore: Vec<String>,
    /// Where the subject, compiling its own source, leaves the second stage.
    pub self_compile: Option<PathBuf>,
    pub server: Option<Server>,
    /// Takes the run's time from what it prints.
    pub time: Option<TimePattern>,
    /// For each phase, a command that stops after it.
    pub phases: IndexMap<String, CommandLine>,
    /// Reads each phase's time from what the run prints.
    pub phase_pattern: Option<TimePattern>,
    /// For each mode, the words that `{mode}` stands for.
    #[serde(skip_serializing)]
    pub modes: IndexMap<String, String>,
    /// Runs of what the command compiled.
    #[serde(skip_serializing)]
    pub program: Vec<Program>,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub role: Role,
    /// Where it runs, and what its paths are relative to.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub folder: PathBuf,
    /// What `{mode}` and `{size}` stand for.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub settled: Settled,
    /// The workload whose `{out}` this one runs.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub compiled_by: Option<Box<WorkloadSpec>>,
    #[serde(skip)]
    pub origin: Origin,
}

fn some_globs<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_many(from).map(Some)
}

/// What sets a workload apart from the others that one table of the recipe gave.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settled {
    /// The name without the mode.
    #[serde(skip)]
    pub stem: String,
    /// The mode's name and words.
    pub mode: Option<(String, Vec<String>)>,
    pub size: Option<u64>,
}

impl Settled {
    pub fn places(&self, places: Places) -> Places {
        let places =
            self.mode.iter().fold(places, |places, (_, words)| places.with_words("mode", words.clone()));
        self.size.iter().fold(places, |places, size| places.with("size", size.to_string()))
    }
}

impl Default for WorkloadSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            run: CommandLine::default(),
            inputs: Vec::new(),
            generate: None,
            depends: Vec::new(),
            outputs: None,
            stdin: None,
            env: BTreeMap::new(),
            setup: None,
            before: None,
            status: vec![0],
            timeout: Time(Duration::from_secs(3600)),
            memory: None,
            weight: 1.0,
            serial: false,
            check: Check::Output,
            check_command: None,
            expect: None,
            ignore: Vec::new(),
            self_compile: None,
            server: None,
            time: None,
            phases: IndexMap::new(),
            phase_pattern: None,
            modes: IndexMap::new(),
            program: Vec::new(),
            role: Role::Train,
            folder: PathBuf::new(),
            settled: Settled::default(),
            compiled_by: None,
            origin: Origin::default(),
        }
    }
}

impl WorkloadSpec {
    /// Each of its commands, with the key that holds it.
    pub fn commands(&self) -> Vec<(&'static str, &CommandLine)> {
        let server = self.server.as_ref();
        let commands = [
            ("run", Some(&self.run)),
            ("setup", self.setup.as_ref()),
            ("before", self.before.as_ref()),
            ("check-command", self.check_command.as_ref()),
            ("server", server.map(|server| &server.ready)),
            ("server", server.map(|server| &server.client)),
        ];
        let commands = commands.into_iter().filter_map(|(key, command)| Some((key, command?)));
        commands.chain(self.phases.values().map(|command| ("phases", command))).collect()
    }

    /// Whether any of its commands, variables or its standard input has this placeholder.
    pub fn mentions(&self, name: &str) -> bool {
        let mode = self.settled.mode.iter().flat_map(|(_, words)| words);
        let mut texts = self.stdin.iter().chain(self.env.values()).chain(mode);
        self.commands().iter().any(|(_, command)| command.mentions(name))
            || texts.any(|text| text.contains(&format!("{{{name}}}")))
    }

    /// What its command gives to `-o` or `--output`, unless each run has a folder of its own for that.
    pub fn shared_output(&self) -> Option<&str> {
        let words = self.run.words();
        let apart =
            words.windows(2).filter(|pair| ["-o", "--output"].contains(&&*pair[0])).map(|pair| &*pair[1]);
        let mut named = apart.chain(words.iter().filter_map(|word| word.strip_prefix("--output=")));
        let is_private =
            |file: &str| ["{out}", "{scratch}", "/dev/", "-"].iter().any(|own| file.starts_with(own));
        named.find(|file| !is_private(file) && self.self_compile.is_none())
    }

    /// Whether it is a Cargo project's integration tests, which train but are not timed.
    pub fn is_cargo_test(&self) -> bool {
        self.run.is_cargo_test()
    }

    pub fn mode(&self) -> Option<&str> {
        self.settled.mode.as_ref().map(|(name, _)| name.as_str())
    }

    /// The same workload with `{size}`, and its generated input, at `size`.
    pub fn at_size(&self, size: u64) -> Self {
        let mut spec = self.clone();
        spec.settled.size = Some(size);
        spec.generate.iter_mut().for_each(|generate| generate.lines = Some(size));

        spec
    }

    pub fn has_size(&self) -> bool {
        self.generate.is_some() || self.mentions("size")
    }

    /// One workload for each mode, each followed by one for each program that it compiles.
    pub(super) fn expand(&self) -> Result<Vec<Self>> {
        let mode = |(name, text): (&String, &String)| {
            let words = shell_words::split(text);
            let words = words
                .map_err(|_| self.origin.at("modes").error("a mode has a quote that is never closed"))?;
            Ok(Some((name.trim().to_string(), words)))
        };
        let mut modes = self.modes.iter().map(mode).collect::<Result<Vec<_>>>()?;
        modes.resize(modes.len().max(1), None);
        let mut all = Vec::new();
        for mode in modes {
            let named = |stem: &str, spec: Self| Self {
                name: mode.as_ref().map_or(stem.into(), |(mode, _)| format!("{stem} ({mode})")),
                settled: Settled { stem: stem.into(), mode: mode.clone(), size: None },
                ..spec
            };
            let compile = named(&self.name, self.clone());
            all.push(compile.clone());
            for (index, program) in self.program.iter().enumerate() {
                let spec = Self {
                    run: program.run.clone(),
                    expect: program.expect.clone(),
                    time: program.time.clone(),
                    ignore: program.ignore.clone(),
                    timeout: self.timeout,
                    memory: self.memory,
                    role: self.role,
                    folder: self.folder.clone(),
                    compiled_by: Some(compile.clone().into()),
                    origin: self.origin.at(&format!("program.{index}")),
                    ..Self::default()
                };
                all.push(named(&program.name.clone().unwrap_or(format!("{}: program", self.name)), spec));
            }
        }
        Ok(all)
    }
}

/// Input made from a template, or by a command that prints it for `{size}` and `{seed}`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Generate {
    pub template: Option<String>,
    pub command: Option<CommandLine>,
    /// Of the files that a command prints.
    pub extension: Option<String>,
    /// `scale` sets this itself.
    pub lines: Option<u64>,
    pub files: Option<u32>,
}

/// A run of what a workload compiled into `{out}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Program {
    pub name: Option<String>,
    pub run: CommandLine,
    /// What it must print.
    pub expect: Option<Pattern>,
    /// Takes its time from what it prints.
    pub time: Option<TimePattern>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub ignore: Vec<String>,
}

/// How to drive a program that runs until it is stopped.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Server {
    pub ready: CommandLine,
    pub client: CommandLine,
    pub stop: Option<String>,
}

impl Server {
    pub fn stop_signal(&self) -> Option<crate::process::Signal> {
        let name = self.stop.as_deref().unwrap_or("TERM").trim().to_uppercase();
        format!("SIG{}", name.trim_start_matches("SIG")).parse().ok()
    }
}
