//! The recipe's tables for `scale`, `study`, the history and `package`.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::one_or_many;
use super::{Size, Time};

/// How `pgoforge scale` sweeps the held-out workloads.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scale {
    /// The values of `{size}`, and the lines of generated input.
    #[serde(deserialize_with = "one_or_many")]
    pub sizes: Vec<u64>,
    /// The time limit of one run.
    pub time: Time,
    /// The memory limit of one run; by default half of what is free.
    pub memory: Option<Size>,
}

impl Default for Scale {
    fn default() -> Self {
        let sizes = (0..6).map(|step| 256 << (2 * step)).collect();
        Self { sizes, time: Time(Duration::from_secs(60)), memory: None }
    }
}

/// What `pgoforge study` varies.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Study {
    /// The levels of each factor: `pgo`, a key of `[optimize]`, or any recipe key by its dotted name.
    #[schemars(with = "IndexMap<String, Vec<serde_json::Value>>")]
    pub factors: IndexMap<String, Vec<toml::Value>>,
    /// With more combinations than this, a balanced fraction is built.
    pub most_builds: usize,
}

impl Default for Study {
    fn default() -> Self {
        Self { factors: IndexMap::new(), most_builds: 32 }
    }
}

/// Where published variants are kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct History {
    /// A folder. With none, nothing is kept.
    pub path: Option<PathBuf>,
    /// What this run's result is called there.
    pub name: Option<String>,
}

/// What `pgoforge package` packs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Package {
    /// In place of the first program's name.
    pub name: Option<String>,
    /// In place of the source's version.
    pub version: Option<String>,
    /// Globs of further files, such as a licence or a manual.
    #[serde(deserialize_with = "one_or_many")]
    pub files: Vec<String>,
    /// Move symbols and debug information to an archive of their own.
    pub split_debug: bool,
}
