//! Finding the tree that a recipe names.

use std::path::{Path, PathBuf};

use super::{Source, debian, fetch};
use crate::error::Result;
use crate::recipe::{Origin, SourceSpec};
use crate::store::{Store, files};

fn descend(root: PathBuf, spec: &SourceSpec, origin: &Origin) -> Result<PathBuf> {
    match &spec.subdir {
        Some(subdir) if root.join(subdir).is_dir() => Ok(root.join(subdir)),
        Some(_) => Err(origin.at("subdir").error("the source has no such folder")),
        None => Ok(root),
    }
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
}
