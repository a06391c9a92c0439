//! `profile.tar.gz`: a profile, packed with what it was made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{DATA, Profile};
use crate::error::{At, Result};
use crate::record::{Subject, TrainingFacts};
use crate::store::{Digest, Store, archive, files};

pub const FILE_NAME: &str = "profile.tar.gz";
const FORMAT: u32 = 1;
const MANIFEST: &str = "bundle.json";
const BOLT: &str = "bolt";

/// What a bundle says about its profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Manifest {
    pub format: u32,
    pub subject: Subject,
    /// The kind and version of the profile tools, such as `llvm 22` or `gcc 12`.
    pub profiler: String,
    /// The label of the toolchain.
    pub toolchain: String,
    pub tools: BTreeMap<String, String>,
    /// The recipe's build and optimize settings, by key.
    pub settings: BTreeMap<String, String>,
    /// The link-time factors that were kept.
    pub factors: Vec<String>,
    pub workloads: Vec<TrainingFacts>,
    /// The SHA-256 of each other file.
    pub files: BTreeMap<PathBuf, Digest>,
}

/// Packs `profile`, and the folder of BOLT's profiles if there is one.
pub fn write(
    mut manifest: Manifest,
    profile: &Profile,
    bolt: Option<&Path>,
    file: &Path,
    store: &Store,
) -> Result<()> {
    let folder = store.scratch("bundle")?;
    let copy = if profile.data.is_dir() { files::copy_tree } else { files::copy };
    copy(&profile.data, &folder.join(DATA))?;
    bolt.iter().try_for_each(|bolt| files::copy_tree(bolt, &folder.join(BOLT)))?;
    manifest.format = FORMAT;
    manifest.workloads.clone_from(&profile.workloads);
    manifest.files = digests(&folder)?;
    files::write(&folder.join(MANIFEST), serde_json::to_vec_pretty(&manifest).at("write", file)?)?;
    archive::pack(&folder, file, 0)
}

fn digests(folder: &Path) -> Result<BTreeMap<PathBuf, Digest>> {
    let others = files::walk(folder)?.into_iter().filter(|file| file != Path::new(MANIFEST));
    others.map(|file| Ok((file.clone(), Digest::of_entry(&folder.join(file))?))).collect()
}
