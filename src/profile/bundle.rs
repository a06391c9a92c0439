//! `profile.tar.gz`: a profile, packed with what it was made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{DATA, Profile, digest_of};
use crate::error::{Result, usage};
use crate::record::{Interval, Subject, TrainingFacts};
use crate::store::checked_archive::{self, CheckedArchive};
use crate::store::{Store, files};

pub const FILE_NAME: &str = "profile.tar.gz";
/// A bundle whose factors are yet to be chosen. It must not take the place of a published result's own.
pub const MERGED: &str = "merged.tar.gz";
const BOLT: &str = "bolt";
const FUNCTIONS: &str = "functions.json";

/// What a bundle says about its profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Manifest {
    pub subject: Subject,
    /// The kind and version of the profile tools, such as `LLVM 22` or `gcc 12`.
    pub profiler: String,
    /// The label of the toolchain.
    pub toolchain: String,
    pub tools: BTreeMap<String, String>,
    /// The recipe's build and optimize settings, by key.
    pub settings: BTreeMap<String, String>,
    /// The link-time factors that were kept. None if they are yet to be chosen.
    pub factors: Option<Vec<String>>,
    /// What each factor that was raced is expected to give.
    pub races: BTreeMap<String, Interval>,
    pub workloads: Vec<TrainingFacts>,
    /// A short digest of each file of a local source.
    pub sources: BTreeMap<String, String>,
}

impl checked_archive::Manifest for Manifest {
    const FILE: &str = "bundle.json";
    const KIND: &str = "a bundle";
    const LIMIT: ByteSize = ByteSize::gib(4);
}

pub type Bundle = CheckedArchive<Manifest>;

/// What a bundle holds beside its manifest.
pub struct Contents<'a> {
    pub profile: &'a Profile,
    /// Each function's counts, so that the bundle can be read without the profile tools.
    pub functions: BTreeMap<String, u64>,
    /// The folder of BOLT's profiles.
    pub bolt: Option<&'a Path>,
    /// The sources of what is linked in, so that a rebuild needs no network.
    pub carried: Vec<&'a Path>,
}

pub fn write(manifest: &Manifest, contents: &Contents<'_>, file: &Path, store: &Store) -> Result<()> {
    checked_archive::write(manifest, file, store, |folder| {
        let data = &contents.profile.data;
        (if data.is_dir() { files::copy_tree } else { files::copy })(data, &folder.join(DATA))?;
        contents.bolt.iter().try_for_each(|bolt| files::copy_tree(bolt, &folder.join(BOLT)))?;
        contents.carried.iter().try_for_each(|file| files::copy(file, &folder.join(files::name_of(file))))?;
        files::write_json(&folder.join(FUNCTIONS), &contents.functions)
    })
}

/// The bundle at `path`, or the one in that folder.
pub fn read(path: &Path, store: &Store) -> Result<Bundle> {
    let within = [FILE_NAME, MERGED].map(|name| path.join(name)).into_iter().find(|file| file.is_file());
    let file = within.unwrap_or(path.into());
    let bundle: Bundle = checked_archive::read(&file, store)?;
    let refuse = |why: String| usage!("{} cannot be used as a bundle: {why}", file.display());
    if let Some(link) = files::walk(&bundle.folder)?.iter().find(|name| bundle.folder.join(name).is_symlink())
    {
        return Err(refuse(format!(
            "its entry {} is a link, which could point outside its folder",
            link.display()
        )));
    }
    if bundle.folder.join(DATA).exists() { Ok(bundle) } else { Err(refuse("it holds no profile".into())) }
}

impl Bundle {
    pub fn profile(&self) -> Result<Profile> {
        let data = self.folder.join(DATA);
        Ok(Profile { digest: digest_of(&data)?, data, workloads: self.manifest.workloads.clone() })
    }

    pub fn bolt(&self) -> Option<PathBuf> {
        Some(self.folder.join(BOLT)).filter(|folder| folder.exists())
    }

    pub fn functions(&self) -> BTreeMap<String, u64> {
        files::read_json(&self.folder.join(FUNCTIONS)).unwrap_or_default()
    }
}

impl Manifest {
    /// Each way in which `now` differs from what the bundle was made from.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let facts = |manifest: &Self| {
            let subject = &manifest.subject;
            let own = [("version", subject.version.clone()), ("target", Some(subject.target.clone()))];
            let own = own.into_iter().filter_map(|(name, value)| Some((name.to_string(), value?)));
            own.chain(manifest.tools.clone()).chain(manifest.settings.clone()).collect()
        };
        let mut changes = crate::record::differences(&facts(self), &facts(now));
        if self.subject.source_digest != now.subject.source_digest {
            changes.push(match changed_files(&self.sources, &now.sources) {
                Some(names) => format!("source files: {names}"),
                None => format!("the source: {} to {}", self.subject.source, now.subject.source),
            });
        }
        changes
    }
}

fn changed_files(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Option<String> {
    const SHOWN: usize = 5;
    let added = new.keys().filter(|name| !old.contains_key(*name));
    let names: Vec<_> =
        old.keys().filter(|name| old.get(*name) != new.get(*name)).chain(added).cloned().collect();
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    (!names.is_empty() && !old.is_empty() && !new.is_empty())
        .then(|| names[..names.len().min(SHOWN)].join(", ") + &more)
}
