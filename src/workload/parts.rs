//! The parts of a run's output, each of which is compared on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::store::{Digest, Key};

pub(super) const STATUS: &str = "the exit status";
pub(super) const SECOND_STAGE: &str = "the second-stage compiler";
pub(super) const STREAMS: [(&str, &str, Kind); 2] =
    [("standard output", "stdout", Kind::Stdout), ("standard error", "stderr", Kind::Stderr)];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) enum Kind {
    Status,
    Stdout,
    Stderr,
    /// A file in `{out}`, the one that `-o` names, or a second-stage compiler.
    Asked,
    /// A file that `outputs` names.
    Listed,
    /// A file that was found by searching.
    Found,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Part {
    pub kind: Kind,
    pub digest: Digest,
    /// Of a regular file.
    pub mode: Option<u32>,
}

/// By the names that messages and records give them. Empty streams are left out.
pub(super) type Parts = BTreeMap<String, Part>;
/// Some of the parts, by name.
pub(super) type Kinds = BTreeMap<String, Kind>;
/// The file that holds each part.
pub(super) type PartFiles = BTreeMap<String, (Kind, PathBuf)>;

pub(super) fn status(code: Option<i32>) -> Part {
    Part { kind: Kind::Status, digest: Key::new("status").with(&code).digest(), mode: None }
}

pub(super) fn differing(one: &Parts, other: &Parts) -> Kinds {
    let differ = one.iter().chain(other).filter(|(name, _)| one.get(*name) != other.get(*name));
    differ.map(|(name, part)| (name.clone(), part.kind)).collect()
}

/// Whether enough of a run is left to compare without its `unsteady` parts. Only side products may be
/// among those: a file that nobody asked for, and standard error where the run succeeded.
pub(super) fn leaves_enough(parts: &Parts, unsteady: &Kinds) -> bool {
    let succeeded = parts.get(STATUS) == Some(&status(Some(0)));
    let is_side_product = |kind: &Kind| *kind == Kind::Found || (*kind == Kind::Stderr && succeeded);
    let is_steady_output =
        |(name, part): (&String, &Part)| part.kind != Kind::Status && !unsteady.contains_key(name);
    unsteady.is_empty() || (unsteady.values().all(is_side_product) && parts.iter().any(is_steady_output))
}

/// What a record keeps of one run. Watched files are left out, because only the generic build shows
/// which they are, and so are modes, which follow the user's umask.
pub(super) fn steady_digest(parts: &Parts, unsteady: &BTreeSet<String>) -> String {
    let steady = parts
        .iter()
        .filter(|(name, part)| !unsteady.contains(*name) && !matches!(part.kind, Kind::Listed | Kind::Found));
    let steady: Vec<_> = steady.map(|(name, part)| (name, &part.digest)).collect();
    Key::new("output").with(&steady).digest().short().into()
}
