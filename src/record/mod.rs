//! The saved facts of a run (`report.json`), and the events on the way. Plain data.

mod events;
mod lab;
mod profile;
mod release;
mod speed;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use events::Event;
pub(crate) use events::Events;
pub use lab::{Bisection, Change, Combination, Effect, Growth, Point, Stop, Study, Sweep};
pub use profile::{Coverage, HotFunction, ProfileFacts, Redundant, TrainingFacts};
pub use release::{Archive, Flags, Outputs, Published, RecipeName, Release};
pub use speed::{Benchmark, Comparison, Cost, Interval, PhaseResult, Verdict, Volume, WorkloadResult};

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
    /// The command that wrote it, such as `run`.
    pub command: String,
    /// When the command started, in RFC 3339 form.
    pub started: String,
    /// The verdict on the result, when there is just one.
    pub verdict: Option<Verdict>,
    /// Generic time over new time, as a geometric mean of the workloads.
    pub speedup: Option<Interval>,
    /// From `scale`: the highest exponent of time at the large end.
    pub growth: Option<f64>,
    /// From `bisect`: the first slow build, as it was given.
    pub first_slow: Option<String>,
    /// From `bisect`: the first fast build, where speed rose.
    pub first_fast: Option<String>,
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
    /// The result against an earlier release, both timed now.
    pub previous: Option<Benchmark>,
    /// The result against each of the recipe's rivals, from the same pairs as `benchmark`.
    pub rivals: Vec<Benchmark>,
    /// One mode against another, for each of the recipe's expectations.
    pub modes: Vec<Benchmark>,
    /// From `scale`.
    pub sweeps: Vec<Sweep>,
    /// From `study`.
    pub study: Option<Study>,
    /// From `bisect`.
    pub bisection: Option<Bisection>,
    /// The subject's latest releases, the oldest first and this one last.
    pub trend: Vec<Release>,
    /// The result, if the command published one.
    pub published: Option<Published>,
    /// From `package` and the stage commands: what they wrote.
    pub archives: Vec<Archive>,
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

    /// The record, as `report.json` holds it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record is plain data with UTF-8 paths") + "\n"
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let json: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| cause.to_string())?;
        match json["format"].as_u64() {
            Some(format) if format <= FORMAT.into() => {
                serde_json::from_value(json).map_err(|cause| cause.to_string())
            }
            Some(format) => Err(format!("its format is {format}, from a newer pgoforge; upgrade to open it")),
            None => Err("it has no `format`".into()),
        }
    }

    /// Whether its command is one that publishes a variant: `run`, or its last stage.
    pub(crate) fn has_result(&self) -> bool {
        ["run", "bench"].contains(&self.command.as_str())
    }

    /// Whether the command finished with every gate passed.
    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.failed_gates().next().is_none()
    }
}

/// Each name whose value differs, with both values.
pub(crate) fn differences(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let describe = |name: &String| {
        let [old, new] = [old, new].map(|facts| facts.get(name).map_or("none", String::as_str));
        (old != new).then(|| format!("{name}: {old} to {new}"))
    };
    names.into_iter().filter_map(describe).collect()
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
    /// The commit of the source, where it has one.
    #[serde(default)]
    pub revision: Option<String>,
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
    /// A digest of its whole tree.
    pub digest: String,
    /// The SHA-256 of its first program.
    #[serde(default)]
    pub sha256: String,
    /// What its first program's file shows of how it was built: compiler, libc, allocator and so on.
    #[serde(default)]
    pub traits: BTreeMap<String, String>,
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
    /// The same by all of the evidence, earlier races too. This decides whether it is kept.
    #[serde(default)]
    pub expected: Option<Interval>,
    /// Whether its race ended with much still in doubt, so that the next run adds pairs to it.
    #[serde(default)]
    pub undecided: bool,
    /// Its speedup where the kernel gives no huge pages, if it asks for them and won with them.
    #[serde(default)]
    pub without_huge_pages: Option<Interval>,
    /// The bytes that it added to the programs.
    pub size: Option<i64>,
    /// The bytes that it added to the highest peak memory in training.
    pub memory: Option<i64>,
}

impl FactorFacts {
    pub(crate) fn unmeasured(name: impl ToString, kept: bool, reason: impl ToString) -> Self {
        let (name, reason) = (name.to_string(), reason.to_string());
        Self {
            name,
            kept,
            reason,
            speedup: None,
            expected: None,
            undecided: false,
            without_huge_pages: None,
            size: None,
            memory: None,
        }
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
    /// What it found, and the recipe waived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<String>,
}

impl Gate {
    /// A gate that passes when there are no `faults`, and otherwise ends with its `remedy`.
    pub(crate) fn new(name: &str, faults: &[String], remedy: &str, otherwise: impl ToString) -> Self {
        let passed = faults.is_empty();
        let detail = if passed { otherwise.to_string() } else { format!("{}\n{remedy}", faults.join("\n")) };
        Self { name: name.into(), passed, detail, waived: Vec::new() }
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
