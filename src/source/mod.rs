//! A path, crate, git revision, archive, Debian source package or wheel, as a tree of files.

mod copy;
mod debian;
mod fetch;
mod snapshot;

use std::path::{Path, PathBuf};

pub use copy::{Listing, is_source_folder};
pub use fetch::{cargo_home, crate_file};
pub use snapshot::Snapshot;

use crate::error::Result;
use crate::process::Cmd;
use crate::recipe::{Origin, SourceSpec};
use crate::store::{Digest, Key, Store, files};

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
    /// Finds the tree, fetching it unless the store has it. Paths are relative to `folder`.
    pub fn locate(spec: &SourceSpec, folder: &Path, origin: &Origin, store: &Store) -> Result<Self> {
        let mut source = match spec {
            SourceSpec { krate: Some(name), .. } => fetch::published_crate(&name.replace(' ', ""), store)?,
            SourceSpec { git: Some(url), rev: Some(rev), .. } => {
                fetch::git(url.trim(), rev.trim(), folder, store)?
            }
            SourceSpec { archive: Some(place), sha256: Some(sum), .. } => {
                fetch::archive(place.trim(), sum.trim(), folder, origin, store)?
            }
            SourceSpec { debian: Some(name), .. } => debian::source(name.trim(), store)?,
            SourceSpec { pypi: Some(name), .. } => fetch::wheel(&name.replace(' ', ""), store)?,
            _ => return Self::local(spec, folder, origin),
        };
        source.root = descend(source.root, spec, origin)?;
        Ok(source)
    }

    pub fn local(spec: &SourceSpec, folder: &Path, origin: &Origin) -> Result<Self> {
        let root = files::real_path(&folder.join(spec.path.as_deref().unwrap_or("".as_ref())))?;
        if !root.is_dir() {
            return Err(origin.at("path").error(format!("there is no folder {}", root.display())));
        }
        let root = descend(root, spec, origin)?;
        Ok(Self { root, label: "local folder".into(), fetched: None, version: None, commit: None })
    }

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

fn descend(root: PathBuf, spec: &SourceSpec, origin: &Origin) -> Result<PathBuf> {
    match &spec.subdir {
        Some(subdir) if root.join(subdir).is_dir() => Ok(root.join(subdir)),
        Some(_) => Err(origin.at("subdir").error("the source has no such folder")),
        None => Ok(root),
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
