//! A path, crate, git revision, archive or Debian source package, as a tree of files.

mod debian;
mod fetch;
mod snapshot;

use std::path::{Path, PathBuf};

pub use snapshot::{Reads, Snapshot, is_source_folder};

use crate::error::Result;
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
}

impl Source {
    /// Finds the tree, fetching it unless the store has it. Paths are relative to `folder`.
    pub fn locate(spec: &SourceSpec, folder: &Path, origin: &Origin, store: &Store) -> Result<Self> {
        let mut source = match spec {
            SourceSpec { krate: Some(name), .. } => Self::published_crate(name, store)?,
            SourceSpec { git: Some(url), rev: Some(rev), .. } => {
                fetch::git(url.trim(), rev.trim(), folder, store)?
            }
            SourceSpec { archive: Some(place), sha256: Some(sum), .. } => {
                fetch::archive(place.trim(), sum.trim(), folder, origin, store)?
            }
            SourceSpec { debian: Some(name), .. } => debian::source(name.trim(), store)?,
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
        Ok(Self { root, label: "local folder".into(), fetched: None, version: None })
    }

    pub fn digest(&self) -> Result<Digest> {
        self.fetched.clone().map_or_else(|| digest_of(&self.root), Ok)
    }

    /// The crate `NAME@VERSION`, from the registry that Cargo is set up to use.
    pub fn published_crate(name: &str, store: &Store) -> Result<Self> {
        fetch::published_crate(&name.replace(' ', ""), store)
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
    let mut key = Key::new("source");
    for file in files::walk_where(root, is_source_folder)? {
        key = key.with(&file.to_string_lossy()).with(&Digest::of_entry(&root.join(file))?);
    }
    Ok(key.digest())
}
