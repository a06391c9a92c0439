//! `pgoforge.toml` and flags, turned into checked settings. `docs/recipe.md` describes each key.

pub mod builtin;
mod check;
mod collector;
mod command;
mod compiler;
mod embedded;
mod lab;
mod load;
mod origin;
mod pattern;
mod schema;
mod values;
mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::record::Flags;
pub use check::MOST_LINES;
pub use collector::{Collector, CollectorChoice};
pub use command::{CommandLine, Places};
pub use compiler::{CompilerChoice, CompilerKind};
pub use lab::{History, Package, Scale, Study};
pub use load::{FILE_NAME, from_here, read_text, settings_table};
pub use origin::{Origin, closest};
pub use pattern::{Pattern, TimePattern};
pub use schema::recipe_schema;
pub use values::{Growth, Share, Size, Speedup, Switch, Time, Version};
use values::{choice, one_or_many};
pub use workload::{Check, Generate, Role, Server, WorkloadSpec};

/// What to build, how to train it, and what it has to prove.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    /// What every report of this recipe must say.
    pub notes: Vec<String>,
    pub source: SourceSpec,
    pub corpus: BTreeMap<String, SourceSpec>,
    pub rival: BTreeMap<String, Rival>,
    pub build: Build,
    pub optimize: Optimize,
    pub gate: Gates,
    pub measure: Measure,
    pub train: Vec<WorkloadSpec>,
    pub bench: Vec<WorkloadSpec>,
    pub scale: Scale,
    pub study: Study,
    pub history: History,
    pub package: Package,
    pub cache: Cache,
    /// What the recipe's paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub origin: Origin,
}

impl Recipe {
    pub fn history_folder(&self) -> Option<PathBuf> {
        let folder = self.folder.join(self.history.path.as_ref()?);
        Some(crate::store::files::real_path(&folder).unwrap_or(folder))
    }

    pub fn without_workloads(&self) -> Self {
        Self { train: Vec::new(), bench: Vec::new(), ..self.clone() }
    }
}

/// Where a tree of files comes from. With no kind given, it is the recipe's folder.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SourceSpec {
    pub path: Option<PathBuf>,
    #[serde(rename = "crate")]
    pub krate: Option<String>,
    pub git: Option<String>,
    pub rev: Option<String>,
    pub archive: Option<String>,
    pub sha256: Option<String>,
    pub debian: Option<String>,
    pub pypi: Option<String>,
    pub subdir: Option<PathBuf>,
}

impl SourceSpec {
    pub fn is_local(&self) -> bool {
        [&self.krate, &self.git, &self.archive, &self.debian, &self.pypi].iter().all(|kind| kind.is_none())
    }
}

choice! {
    /// A build system.
    System { Cargo = "cargo", Make = "make", Cmake = "cmake", Meson = "meson", Command = "command", Crystal = "crystal", Zig = "zig" }
}

/// The project's own build.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Build {
    pub system: Option<System>,
    #[serde(deserialize_with = "one_or_many")]
    pub bin: Vec<String>,
    #[serde(skip_serializing)]
    pub generic: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub control: Option<bool>,
    #[serde(deserialize_with = "one_or_many", skip_serializing)]
    pub packages: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub target: Option<String>,
    /// Put in front of a variant's programs, to run them.
    #[serde(skip_serializing)]
    pub runner: Option<CommandLine>,
    /// Whether the runner is an emulator, whose times say nothing.
    #[serde(skip_serializing)]
    pub emulated: Option<bool>,
    pub package: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub features: Vec<String>,
    pub default_features: Option<bool>,
    pub profile: Option<String>,
    pub cc: Option<CommandLine>,
    pub cxx: Option<CommandLine>,
    #[serde(deserialize_with = "one_or_many")]
    pub configure: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub targets: Vec<String>,
    pub command: Option<CommandLine>,
    pub install: Option<CommandLine>,
    pub main: Option<PathBuf>,
    pub compiler: Option<String>,
    pub prepare: Option<CommandLine>,
    /// Runs in each variant's tree once it is built.
    #[serde(skip_serializing)]
    pub finish: Option<CommandLine>,
}

choice! {
    /// How much of the program is optimized as one piece.
    Lto { Fat = "fat" | "full" | "on" | "true", Thin = "thin", Off = "off" | "false" }
}
choice! {
    /// Where `malloc` comes from.
    AllocatorChoice {
        Auto = "auto", System = "system", Mimalloc = "mimalloc", OnHugePages = "mimalloc-on-huge-pages", Jemalloc = "jemalloc"
    }
}
choice! {
    /// How narrow a Rust program's small copies are made.
    CopiesChoice { Auto = "auto", Off = "off" | "false", Words = "words", Tags = "tags" }
}
choice! {
    /// The C library that a C program is linked with.
    Libc { Own = "own" | "glibc", Musl = "musl" }
}

/// The factors.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Optimize {
    pub lto: Lto,
    pub compiler: CompilerChoice,
    pub libc: Libc,
    pub context_sensitive: bool,
    pub collector: CollectorChoice,
    pub static_libraries: Switch,
    /// For a library's name, the command that prints the flags which link it statically.
    pub static_links: BTreeMap<String, CommandLine>,
    pub page_pool: Switch,
    pub allocator: AllocatorChoice,
    pub narrow_copies: CopiesChoice,
    pub function_order: Switch,
    pub fold_code: Switch,
    pub huge_pages: Switch,
    pub bolt: Switch,
    pub memory_budget: Growth,
    pub panic_abort: bool,
    pub pie: bool,
    pub static_libc: bool,
    pub packed_relocations: bool,
    pub cpu: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub flags: Vec<String>,
}

impl Default for Optimize {
    fn default() -> Self {
        Self {
            lto: Lto::Fat,
            compiler: CompilerChoice { kind: CompilerKind::Auto, major: None },
            libc: Libc::Own,
            context_sensitive: false,
            collector: CollectorChoice { switch: Switch::Auto, settings: None },
            static_libraries: Switch::Auto,
            static_links: BTreeMap::new(),
            page_pool: Switch::Auto,
            allocator: AllocatorChoice::Auto,
            narrow_copies: CopiesChoice::Auto,
            function_order: Switch::Auto,
            fold_code: Switch::Auto,
            huge_pages: Switch::Auto,
            bolt: Switch::Auto,
            memory_budget: Growth { share: 0.25, bytes: 32 << 20 },
            panic_abort: false,
            pie: true,
            static_libc: false,
            packed_relocations: false,
            cpu: None,
            flags: Vec::new(),
        }
    }
}

/// What a result must pass to be published.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Gates {
    pub min_applied: Share,
    pub max_slowdown: Share,
    pub min_speedup: Option<Speedup>,
    pub max_size: Option<Size>,
    pub max_size_growth: Option<Growth>,
    pub max_memory_growth: Option<Growth>,
    pub test: Option<CommandLine>,
    /// The highest exponent of time that `scale` may find.
    pub max_growth: Option<f64>,
    /// The same for memory.
    pub max_memory_exponent: Option<f64>,
    /// A release in the history, or `last`, that the result must keep up with.
    pub against: Option<String>,
    pub modes: Vec<Expectation>,
    /// The newest glibc that the result may need.
    pub max_glibc: Option<Version>,
    /// Globs of the only shared libraries that it may need.
    pub libraries: Option<Vec<String>>,
    /// Globs of the names of findings that fail no gate.
    #[serde(deserialize_with = "one_or_many")]
    pub waive: Vec<String>,
}

/// One mode must not be slower than another.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expectation {
    pub mode: String,
    pub not_slower_than: String,
    /// By default `gate.max-slowdown`.
    pub margin: Option<Share>,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            min_applied: Share(0.9),
            max_slowdown: Share(0.03),
            min_speedup: None,
            max_size: None,
            max_size_growth: None,
            max_memory_growth: None,
            test: None,
            max_growth: None,
            max_memory_exponent: None,
            against: None,
            modes: Vec::new(),
            max_glibc: None,
            libraries: None,
            waive: Vec::new(),
        }
    }
}

/// A build that is shipped today, which the benchmark times beside the result.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rival {
    pub path: String,
}

/// When sampling stops.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Measure {
    pub time: Option<Time>,
    pub precision: Share,
    pub race_time: Option<Time>,
    pub earlier_races: Option<PathBuf>,
}

impl Default for Measure {
    fn default() -> Self {
        Self { time: None, precision: Share(0.01), race_time: None, earlier_races: None }
    }
}

impl Measure {
    /// For one workload, where no builds set the scale.
    pub fn time(&self) -> Duration {
        self.time.map_or(Duration::from_secs(10), |time| time.0)
    }

    /// For one race, likewise.
    pub fn race_time(&self) -> Duration {
        self.race_time.map_or(Duration::from_secs(4), |time| time.0)
    }
}

/// What the work folder keeps for later runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cache {
    pub size: Size,
}

impl Default for Cache {
    fn default() -> Self {
        Self { size: Size(10 << 30) }
    }
}
