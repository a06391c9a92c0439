//! A workload as a recipe describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values::{choice, one_or_many};
use super::{CommandLine, Origin, Size, Time};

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

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WorkloadSpec {
    /// Filled in from the command when the recipe gives none.
    #[serde(skip_serializing)]
    pub name: String,
    pub run: CommandLine,
    #[serde(deserialize_with = "one_or_many")]
    pub inputs: Vec<String>,
    pub generate: Option<Generate>,
    #[serde(deserialize_with = "one_or_many")]
    pub depends: Vec<String>,
    pub stdin: Option<String>,
    pub env: BTreeMap<String, String>,
    pub setup: Option<CommandLine>,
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
    #[serde(deserialize_with = "one_or_many")]
    pub ignore: Vec<String>,
    pub self_compile: Option<PathBuf>,
    pub server: Option<Server>,
    #[serde(skip_deserializing)]
    pub role: Role,
    /// Where it runs, and what its paths are relative to.
    #[serde(skip_deserializing)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub origin: Origin,
}

impl Default for WorkloadSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            run: CommandLine::default(),
            inputs: Vec::new(),
            generate: None,
            depends: Vec::new(),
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
            ignore: Vec::new(),
            self_compile: None,
            server: None,
            role: Role::Train,
            folder: PathBuf::new(),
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
        commands.into_iter().filter_map(|(key, command)| Some((key, command?))).collect()
    }

    /// Whether it is a Cargo project's integration tests, which train but are not timed.
    pub fn is_cargo_test(&self) -> bool {
        self.run.is_cargo_test()
    }
}

/// Input made from a template.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Generate {
    pub template: String,
    pub lines: u64,
    pub files: Option<u32>,
}

/// How to drive a program that runs until it is stopped.
#[derive(Clone, Debug, Deserialize, Serialize)]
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
