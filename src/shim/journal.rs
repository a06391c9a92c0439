//! What the shims saw of a build. It is written as the build goes, so a build that is killed, or that
//! repeats only some of its calls, keeps the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::inputs::Reader;
use super::relink::Link;
use crate::error::{At, Result};
use crate::store::{Digest, Key, Store, files};

/// One source file's compilation, or one crate's.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Compiled {
    pub source: String,
    /// The C compiler that the build asked for.
    pub compiler: Vec<String>,
    /// Over all that it read.
    pub state: Digest,
    pub object: Digest,
    /// The fingerprints of the functions that took counts from the profile.
    pub applied: Vec<String>,
    /// gcc's names for the functions that it instrumented.
    pub notes: Option<PathBuf>,
    /// If it was instrumented: its path within the source, and that of its object within the store.
    pub instrumented: Option<(PathBuf, PathBuf)>,
    /// Whether the project gave no `-O` flag, so that pgoforge's own took effect.
    pub was_unoptimized: bool,
    /// Whether clang was to take it over, and did not.
    pub was_left: bool,
}

/// Calls are known by a digest of their folder and arguments, which is the same in every variant's build.
#[derive(Deserialize, Serialize)]
pub(super) enum Entry {
    Read(PathBuf, Digest),
    Compiled(Digest, Compiled),
    Linked(Digest, Link),
    /// A call whose inputs are not known.
    Unknown,
}

pub(super) struct Journal<'a> {
    store: &'a Store,
    path: &'a Path,
    /// With the files outside the store that it names.
    file: Mutex<(File, HashSet<PathBuf>)>,
}

impl<'a> Journal<'a> {
    pub fn open(path: &'a Path, store: &'a Store) -> Result<Self> {
        files::create_parent(path)?;
        let file = File::options().create(true).append(true).open(path).at("open", path)?;
        Ok(Self { store, path, file: Mutex::new((file, HashSet::new())) })
    }

    pub fn add(&self, entry: &Entry) -> Result<()> {
        // The break comes first, because a killed run may have left half a line.
        let line =
            format!("\n{}", self.store.aliases.hide(&serde_json::to_string(entry).at("write", self.path)?));
        self.file.lock().expect("no holder panics").0.write_all(line.as_bytes()).at("write", self.path)
    }

    pub fn add_reads(&self, read: &BTreeSet<PathBuf>, reader: &Reader) -> Result<()> {
        let store = self.store.path("");
        for file in read.iter().filter(|file| !file.starts_with(&store)) {
            if self.file.lock().expect("no holder panics").1.insert(file.clone()) {
                self.add(&Entry::Read(file.clone(), reader.digest(file, self.store).unwrap_or_default()))?;
            }
        }
        Ok(())
    }
}

/// A build's calls, each as it was last made.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// The files outside the store that compilers and linkers read.
    pub reads: BTreeMap<PathBuf, Digest>,
    pub compiled: BTreeMap<Digest, Compiled>,
    /// In the order in which they ended.
    pub linked: Vec<(Digest, Link)>,
    has_unknown: bool,
}

impl Seen {
    pub fn read(journal: &Path, store: &Store) -> Self {
        let mut seen = Self::default();
        let text = store.aliases.restore(&std::fs::read_to_string(journal).unwrap_or_default());
        for entry in text.lines().flat_map(serde_json::from_str) {
            match entry {
                Entry::Read(file, digest) => drop(seen.reads.insert(file, digest)),
                Entry::Compiled(id, compiled) => drop(seen.compiled.insert(id, compiled)),
                Entry::Linked(id, link) => {
                    seen.linked.retain(|(other, _)| *other != id);
                    seen.linked.push((id, link));
                }
                Entry::Unknown => seen.has_unknown = true,
            }
        }
        seen
    }

    /// Over all that the calls read, if that is known.
    pub fn digest(&self) -> Option<Digest> {
        let compiled = self.compiled.values().map(|compiled| &compiled.state);
        let states: BTreeSet<_> = compiled.chain(self.linked.iter().map(|(_, link)| &link.state)).collect();
        (!self.has_unknown).then(|| Key::new("calls").with(&states).digest())
    }

    /// Whether the store still has each link that it kept to be repeated.
    pub fn is_kept(&self, store: &Store) -> bool {
        self.linked.iter().all(|(_, link)| !link.is_repeatable || link.kept(store).is_some())
    }

    /// The link that made `binary`. Installing may rename and strip one, so it is found by its machine code.
    /// Two programs may differ in their data alone.
    pub fn link_of(&self, binary: &Path) -> Option<&Link> {
        let code = crate::toolchain::elf::code_digest(binary)?;
        let whole = Digest::of_file(binary).ok()?;
        let alike = self.linked.iter().map(|(_, link)| link).filter(|link| link.code.as_ref() == Some(&code));
        alike.max_by_key(|link| (link.product == whole, link.output.file_name() == binary.file_name()))
    }
}

/// The first of these files that is not as it was.
pub fn first_changed<'a>(
    reads: &'a BTreeMap<PathBuf, Digest>,
    reader: &Reader,
    store: &Store,
) -> Option<&'a Path> {
    let changed = reads.iter().find(|(file, then)| reader.digest(file, store).unwrap_or_default() != **then);
    changed.map(|(file, _)| file.as_path())
}
