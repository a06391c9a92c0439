//! What outlasts a run: how to check its result again, its archives, and its place in the history.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Interval;

/// What `package` needs in order to check a published result again.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Published {
    /// The files of the install tree, within the out folder.
    pub files: Vec<PathBuf>,
    /// The folders of the install tree, each with its mode.
    pub folders: BTreeMap<PathBuf, u32>,
    /// The recipe that it was made from, whether or not the project has such a file.
    pub recipe: Option<RecipeName>,
    /// The SHA-256 of its bundle.
    pub bundle: String,
    /// Whether a password or a query was taken out of a command in `flags`.
    pub is_redacted: bool,
    /// The flags that the run was given, without the values of variables.
    pub flags: Flags,
    /// Files in the source that were no part of it, such as the run's own redirected output.
    pub apart: Vec<PathBuf>,
    /// What each workload gave.
    pub outputs: Vec<Outputs>,
}

/// What tells one project from another.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RecipeName {
    /// One that comes with pgoforge.
    Builtin(String),
    /// One in a folder of the user's.
    File(PathBuf),
}

/// What the command line adds to a recipe.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Flags {
    /// `--train`.
    pub train: Vec<String>,
    /// `--bench`.
    pub bench: Vec<String>,
    /// `--bin`.
    pub bin: Vec<String>,
    /// `--workload`.
    pub only: Vec<String>,
    /// `--set`, as `KEY=VALUE`.
    pub set: Vec<String>,
    /// Inline TOML for the input of each `--bench`, from `--generate` or `--template`.
    pub generate: Option<String>,
    /// What the flags' paths are relative to, unless it is the current folder.
    pub folder: Option<PathBuf>,
}

/// What the generic build gave on one workload.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Outputs {
    /// The workload's name.
    pub workload: String,
    /// False for a training workload.
    pub held_out: bool,
    /// The parts of the output that differ from run to run.
    pub unsteady: BTreeSet<String>,
    /// For each stream: the words whose figures differ from run to run, and were left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub varying: BTreeMap<String, BTreeSet<String>>,
    /// For each input, a digest of the other parts.
    pub digests: Vec<String>,
}

/// A file that a command wrote for another to read, or for a release.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Archive {
    /// Where it is.
    pub path: PathBuf,
    /// In bytes.
    pub size: u64,
    /// Its SHA-256.
    pub sha256: String,
}

/// A published variant in the history.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Release {
    /// Unique within the history.
    pub id: String,
    /// `history.name`, or else its version or revision.
    pub name: String,
    /// The name of its first program.
    pub subject: String,
    /// When it was kept, in RFC 3339 form.
    pub date: String,
    /// The commit that it was built from.
    pub revision: Option<String>,
    /// The compiler that built it.
    pub toolchain: String,
    /// That compiler's LLVM.
    pub llvm: Option<String>,
    /// Over its own generic build.
    pub speedup: Option<Interval>,
    /// Over the release that it was gated against.
    pub over_previous: Option<Interval>,
    /// That release.
    pub previous: Option<String>,
    /// Of its programs, in bytes.
    pub size: u64,
}
