//! The files that workloads have added to the user's source, and which are no part of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::RwLock;

use crate::error::Result;
use crate::recipe::WorkloadSpec;
use crate::store::{Digest, Key, Store, files};

const FILE: &str = "snapshots/leavings.json";

/// Each file, with the command that writes it. Once that command is gone, the file is the user's.
pub(super) struct Leavings(RwLock<BTreeMap<PathBuf, Digest>>);

impl Leavings {
    pub fn read(specs: &[WorkloadSpec], store: &Store) -> Self {
        let commands: Vec<_> = specs.iter().map(command).collect();
        let mut known: BTreeMap<PathBuf, Digest> = files::read_json(&store.path(FILE)).unwrap_or_default();
        known.retain(|_, writer| commands.contains(writer));
        Self(known.into())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.read().expect("no holder panics").contains_key(path)
    }

    pub fn add(&self, added: Vec<PathBuf>, writer: &WorkloadSpec, store: &Store) -> Result<()> {
        let Some(first) = added.iter().find(|file| !self.has(file)) else { return Ok(()) };
        let (name, first) = (&writer.name, first.display());
        store.events.say(format!("what workload `{name}` writes, such as {first}, does not count as source"));
        let (mut known, writer) = (self.0.write().expect("no holder panics"), command(writer));
        known.extend(added.into_iter().map(|file| (file, writer.clone())));
        files::write_json(&store.path(FILE), &*known)
    }
}

fn command(spec: &WorkloadSpec) -> Digest {
    Key::new("writer").with(&spec.run).digest()
}
