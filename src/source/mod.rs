//! A path, crate, git revision, archive, Debian source package or wheel, as a tree of files.

mod copy;
mod debian;
mod fetch;
mod locate;
mod snapshot;

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::process::Cmd;
use crate::store::{Digest, Key, files};

pub use copy::{Listing, is_source_folder};
pub use fetch::{cargo_home, crate_file};
pub use snapshot::Snapshot;

/// A tree of source files.
#[derive(Clone, Debug)]
pub struct Source {
    pub root: PathBuf,
    /// Where it came from, with no secrets.
    pub label: String,
    /// The digest of a fetched tree, which never changes. The user's own folder has none.
    pub fetched: Option<Digest>,
    pub version: Option<String>,
    /// Of a fetched git revision.
    commit: Option<String>,
}

impl Source {
    /// The commit and the nearest tag, which builds ask git for and no file shows.
    pub fn git_state(&self) -> Option<String> {
        let describe = Cmd::new("git").args(["describe", "--tags", "--always", "--long", "--abbrev=40"]);
        self.fetched.is_none().then(|| describe.folder(&self.root).read().ok())?
    }

    /// The commit that it is, or that the user's folder holds with no change to a tracked file.
    pub fn revision(&self) -> Option<String> {
        if self.fetched.is_some() {
            return self.commit.clone();
        }
        let git = |args: &[&str]| {
            Cmd::new("git").arg("--no-optional-locks").args(args).folder(&self.root).read().ok()
        };
        // A folder that git does not know may still lie inside a repository.
        git(&["rev-list", "--max-count=1", "HEAD", "--", "."]).filter(|commit| !commit.is_empty())?;
        git(&["status", "--porcelain", "--untracked-files=no", "."]).filter(String::is_empty)?;
        Some(git(&["rev-parse", "HEAD"])?.trim().into())
    }

    pub fn digest(&self) -> Result<Digest> {
        self.fetched.clone().map_or_else(|| digest_of(&self.root), Ok)
    }
}

fn digest_of(root: &Path) -> Result<Digest> {
    Digest::of_files(Key::new("source"), root, files::walk_where(root, is_source_folder)?)
}

/// Unpacks one wheel into `folder`. A source package is refused, because pip would run its code.
pub fn pip_install(spec: &str, folder: &Path) -> Cmd {
    let pip = Cmd::new("python3").args([
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--only-binary=:all:",
    ]);
    pip.arg("--target").arg(folder).arg(spec)
}
