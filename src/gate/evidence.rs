//! What the gates are given to judge a variant by.

use std::path::PathBuf;

use crate::builder::{Edits, Variant};
use crate::error::Result;
use crate::process::Log;
use crate::recipe::{CommandLine, Recipe};
use crate::store::{Digest, Store, files};
use crate::workload::Workload;

/// Which variant is being judged.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Stage {
    Instrumented,
    /// The build with PGO and LTO.
    Optimized,
    /// A quick link with factors, of which only the programs count.
    Candidate,
    Result,
}

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub stage: Stage,
    pub recipe: &'a Recipe,
    pub store: &'a Store,
    pub generic: &'a Variant,
    /// What the variant is to equal: the project's own build of this source, if there is one.
    pub own: Option<&'a Variant>,
    pub variant: &'a Variant,
    /// Its link-time factors, and the same build without them.
    pub edits: &'a Edits,
    pub unedited: &'a Variant,
    pub workloads: &'a [&'a Workload],
    /// Of the source.
    pub source: &'a Digest,
    /// Runs the project's tests on it.
    pub run_tests: &'a dyn Fn(&CommandLine, &Log) -> Result<()>,
}

impl Evidence<'_> {
    /// The variant's files that count, within its tree: its programs, and then the rest.
    pub(super) fn files(&self) -> Result<Vec<PathBuf>> {
        let programs = &self.variant.programs;
        let all = if self.stage == Stage::Candidate {
            Vec::new()
        } else {
            files::walk(&self.variant.shipped().tree)?
        };
        Ok(programs.iter().cloned().chain(all.into_iter().filter(|file| !programs.contains(file))).collect())
    }

    /// Whether a factor has linked in the library whose file has this name.
    pub(super) fn is_linked_in(&self, library: &str) -> bool {
        let mut names = self.edits.values().flat_map(|edit| edit.static_libraries.keys());
        names.any(|name| library.starts_with(&format!("lib{name}.")))
    }
}
