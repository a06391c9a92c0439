//! The saved facts of a run (`report.json`), and the events on the way. Plain data.

mod events;
mod speed;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use events::Event;
pub(crate) use events::Events;
pub use speed::{Benchmark, Comparison, Cost, Interval, Verdict, WorkloadResult};

/// The version of the record's layout. Fields may be added without changing it.
pub const FORMAT: u32 = 1;

/// Everything that a command found out. Every report is drawn from this alone.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Record {
    /// See [`FORMAT`].
    pub format: u32,
    /// The version of pgoforge that wrote the record.
    pub pgoforge: String,
    /// `run` or `compare`.
    pub command: String,
    /// When the command started, in RFC 3339 form.
    pub started: String,
    /// The verdict on the result, when there is just one.
    pub verdict: Option<Verdict>,
    /// Generic time over new time, as a geometric mean of the workloads.
    pub speedup: Option<Interval>,
    /// What was built.
    pub subject: Option<Subject>,
    /// Where it was measured.
    pub machine: Machine,
    /// The version of each tool, by name.
    pub tools: BTreeMap<String, String>,
    /// The builds that were measured, the baseline first.
    pub variants: Vec<VariantFacts>,
    /// What training gave, and how much of it was applied.
    pub profile: Option<ProfileFacts>,
    /// Each factor that was considered.
    pub factors: Vec<FactorFacts>,
    /// Recipe lines that make the same choice of factors again.
    pub pin: Option<String>,
    /// The paired timings.
    pub benchmark: Option<Benchmark>,
    /// Each check, in the order in which it ran.
    pub gates: Vec<Gate>,
    /// What a reader has to know in order to trust the figures.
    pub notes: Vec<String>,
    /// How long each stage took.
    pub stages: Vec<Stage>,
    /// The error that ended the command, if it was not a gate.
    pub failure: Option<String>,
    /// The folder that holds this record and its reports.
    pub folder: PathBuf,
}

impl Record {
    /// The gates that kept the result from being published.
    pub fn failed_gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(|gate| !gate.passed)
    }

    /// Whether the command finished with every gate passed.
    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.failed_gates().next().is_none()
    }
}

/// The program being optimized.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Subject {
    /// The name of its first program.
    pub name: String,
    /// Its version, where the source states one.
    pub version: Option<String>,
    /// Where the source came from.
    pub source: String,
    /// SHA-256 over the source's files.
    pub source_digest: String,
    /// Its build system.
    pub system: String,
    /// The target triple.
    pub target: String,
}

/// The machine that took the timings.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Machine {
    /// The processor's model name.
    pub cpu: String,
    /// The cores available to pgoforge.
    pub cores: usize,
    /// The operating system and its release.
    pub system: String,
}

/// One build of the subject.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct VariantFacts {
    /// What reports call it.
    pub name: String,
    /// Its programs and libraries, within its install tree.
    pub programs: Vec<PathBuf>,
    /// Their size together, in bytes.
    pub size: u64,
    /// SHA-256 over its files.
    pub digest: String,
}

/// The merged training profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ProfileFacts {
    /// The share of the training counts that the final build applied, from 0 to 1.
    pub applied: f64,
    /// The hottest functions whose counts were not applied.
    pub unapplied: Vec<HotFunction>,
    /// What each training workload gave.
    pub workloads: Vec<TrainingFacts>,
    /// The share of held-out work that ran in functions which training never reached.
    pub untrained: Option<f64>,
    /// The hottest of those functions.
    pub untrained_functions: Vec<HotFunction>,
}

/// One training workload's part in the profile.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TrainingFacts {
    /// The workload's name.
    pub name: String,
    /// Its counts before weighting.
    pub counts: u64,
    /// Its share of the profile after weighting.
    pub share: f64,
}

/// A function and its share of some counts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HotFunction {
    /// The demangled name.
    pub name: String,
    /// From 0 to 1.
    pub share: f64,
}

/// What became of one factor.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FactorFacts {
    /// The factor's name.
    pub name: String,
    /// Whether the result has it.
    pub kept: bool,
    /// Why it was kept or left out.
    pub reason: String,
    /// Its speedup on training work over the variant without it.
    pub speedup: Option<Interval>,
    /// The bytes that it added to the programs.
    pub size: Option<i64>,
    /// The bytes that it added to the highest peak memory in training.
    pub memory: Option<i64>,
}

impl FactorFacts {
    pub(crate) fn unmeasured(name: impl ToString, kept: bool, reason: impl ToString) -> Self {
        let (name, reason) = (name.to_string(), reason.to_string());
        Self { name, kept, reason, speedup: None, size: None, memory: None }
    }
}

/// A check that a variant must pass to be published.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Gate {
    /// The gate's name.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
    /// What it found.
    pub detail: String,
}

impl Gate {
    /// A gate that passes when there are no `faults`.
    pub(crate) fn new(name: &str, faults: &[String], otherwise: impl ToString) -> Self {
        let passed = faults.is_empty();
        let detail = if passed { otherwise.to_string() } else { faults.join("\n") };
        Self { name: name.into(), passed, detail }
    }
}

/// One stage on the run's timeline.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Stage {
    /// What it did.
    pub name: String,
    /// Seconds from the start of the command to the start of the stage.
    pub start: f64,
    /// How long it took.
    pub seconds: f64,
    /// Whether an earlier run's result was used.
    pub reused: bool,
}
