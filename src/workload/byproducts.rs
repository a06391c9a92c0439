//! The files that workloads write among the user's source, and whose changes are no change to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::RwLock;

use super::{Baseline, Workload};
use crate::error::Result;
use crate::recipe::WorkloadSpec;
use crate::store::{Digest, Key, Store, files};

pub struct Byproducts {
    added: List,
    /// The user's own files, which runs of a workload keep changing. A build may still need them.
    rewritten: List,
}

/// Each file, with the command that writes it. Once that command is gone, the file is the user's.
struct List {
    file: PathBuf,
    writers: RwLock<BTreeMap<PathBuf, Digest>>,
}

impl Byproducts {
    pub fn read(specs: &[WorkloadSpec], store: &Store) -> Self {
        let [added, rewritten] = ["snapshots/added.json", "snapshots/rewritten.json"]
            .map(|name| List::read(store.path(name), specs));
        Self { added, rewritten }
    }

    /// Whether `path` is to be left out of the source's digest.
    pub fn has(&self, path: &Path) -> bool {
        self.added.has(path) || self.rewritten.has(path)
    }

    /// Whether `path` is to be left out of a copy of the source, too.
    pub fn is_added(&self, path: &Path) -> bool {
        self.added.has(path)
    }

    /// Enters what `workload` was `seen` to write below the source's `roots`. `was_there` is asked
    /// about a file's name within its root.
    pub fn learn(
        &self,
        (workload, seen): (&Workload, &Baseline),
        roots: &[PathBuf],
        was_there: impl Fn(&str) -> bool,
        store: &Store,
    ) -> Result<()> {
        let (mut added, mut rewritten) = (Vec::new(), Vec::new());
        for written in seen.outputs.iter().chain(&seen.written.changing) {
            let file = files::real_path(written)?;
            let names: Vec<_> = roots.iter().flat_map(|root| file.strip_prefix(root)).collect();
            if names.is_empty() || file.starts_with(store.path("")) || self.has(&file) {
                continue;
            }
            if !names.iter().any(|name| was_there(&files::text_of(name))) {
                added.push(file);
            } else if seen.written.changing.contains(written) {
                rewritten.push(file);
            }
        }
        let Some(first) = rewritten.first().or(added.first()) else { return Ok(()) };
        let (name, first) = (workload.name(), first.display());
        store.events.say(format!("what workload `{name}` writes, such as {first}, does not count as source"));
        self.added.extend(added, &workload.spec)?;
        self.rewritten.extend(rewritten, &workload.spec)
    }
}

impl List {
    fn read(file: PathBuf, specs: &[WorkloadSpec]) -> Self {
        let commands: Vec<_> = specs.iter().map(command).collect();
        let mut writers: BTreeMap<PathBuf, Digest> = files::read_json(&file).unwrap_or_default();
        writers.retain(|_, writer| commands.contains(writer));
        Self { file, writers: writers.into() }
    }

    fn has(&self, path: &Path) -> bool {
        self.writers.read().expect("no holder panics").contains_key(path)
    }

    fn extend(&self, written: Vec<PathBuf>, writer: &WorkloadSpec) -> Result<()> {
        let (mut writers, writer) = (self.writers.write().expect("no holder panics"), command(writer));
        writers.extend(written.into_iter().map(|file| (file, writer.clone())));
        files::write_json(&self.file, &*writers)
    }
}

fn command(spec: &WorkloadSpec) -> Digest {
    Key::new("writer").with(&spec.run).digest()
}
