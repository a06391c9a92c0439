//! Whether the user's source has changed in a way that can reach a build.
//!
//! Every file counts, by its contents. The one exception is a file that only workloads use, where
//! the build system says what it read: editing a benchmark's input then repeats no build.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Result, usage};
use crate::store::files::Stamp;
use crate::store::{self, Digest, Key, Store, files};

/// What a build turned out to depend on.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Reads {
    /// Empty where the build system does not say.
    pub files: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
}

type Seen = (Option<Stamp>, Digest);

#[derive(Default, Deserialize, Serialize)]
struct State {
    identity: Digest,
    files: BTreeMap<String, Seen>,
    variables: BTreeMap<String, Digest>,
    workload_files: BTreeSet<PathBuf>,
    reads: Option<Reads>,
}

/// The source as this run found it.
pub struct Snapshot {
    /// Stays the same while nothing that can reach a build changes.
    pub identity: Digest,
    /// Over every file's name and contents.
    pub digest: Digest,
    /// A short digest of each of the user's files, by its name within its folder.
    pub files: BTreeMap<String, String>,
    /// Builds can run side by side.
    file: Mutex<PathBuf>,
}

/// False for version control, build caches and pgoforge's own store.
pub fn is_source_folder(folder: &Path) -> bool {
    let is_control = [".git", ".hg", ".svn", ".jj", ".pgoforge"].iter().any(|name| folder.ends_with(name));
    let is_target = folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists();
    !is_control && !is_target && !folder.join("CACHEDIR.TAG").exists() && !folder.join(store::MARKER).exists()
}

impl Snapshot {
    /// A fetched tree does not change, but what its build reads from elsewhere can.
    ///
    /// `roots` are the user's folders, within which `is_apart` picks files that are no source.
    pub fn take(
        fetched: Option<&Digest>,
        roots: &[PathBuf],
        is_apart: impl Fn(&Path) -> bool,
        workload_files: BTreeSet<PathBuf>,
        store: &Store,
    ) -> Result<Self> {
        let name = Key::new("snapshot").with(&fetched).with(roots).digest();
        let file = store.path("snapshots").join(format!("{}.json", name.short()));
        let mut old: State = files::read_json(&file).unwrap_or_default();
        let mut new = State { workload_files, reads: old.reads.clone(), ..State::default() };
        let (mut whole, mut listed) = (Key::new("source"), BTreeMap::new());
        let mut folders = roots.to_vec();
        let mut next = 0;
        while let Some(root) = folders.get(next).cloned() {
            for name in files::walk_where(&root, |folder| is_source_folder(folder) && !is_apart(folder))? {
                let path = root.join(&name);
                // In a worktree or a submodule, `.git` is a file that holds a path.
                if !is_apart(&path) && !name.ends_with(".git") {
                    let digest = new.observe(&path, &mut old);
                    whole = whole.with(&name.to_string_lossy()).with(digest);
                    listed
                        .insert(files::text_of(&name), digest.short()[..digest.short().len().min(8)].into());
                    let linked = path.is_dir().then(|| super::linked_source(&path, &root)).flatten();
                    folders.extend(
                        linked.filter(|linked| !folders.iter().any(|known| linked.starts_with(known))),
                    );
                }
            }
            next += 1;
        }
        new.observe_reads(&mut old);

        let only_for_workloads = |path: &Path| {
            (old.workload_files.contains(path) || new.workload_files.contains(path))
                && old
                    .reads
                    .as_ref()
                    .is_some_and(|reads| !reads.files.is_empty() && !reads.files.contains(path))
        };
        let reason = old.files.keys().find(|name| !only_for_workloads(name.as_ref())).or(new
            .variables
            .iter()
            .find(|(name, value)| old.variables.get(*name) != Some(value))
            .map(|(name, _)| name));
        let is_first = old.identity == Digest::default();
        if let Some(reason) = reason.filter(|_| !is_first) {
            store.events.say(format!("{reason} has changed, so the subject is built again"));
        }
        new.identity = if is_first || reason.is_some() {
            let digests: Vec<_> = new.files.iter().map(|(name, (_, digest))| (name, digest)).collect();
            Key::new("identity").with(&fetched).with(&digests).with(&new.variables).digest()
        } else {
            old.identity.clone()
        };
        drop(old);
        files::write_json(&file, &new)?;
        Ok(Self {
            identity: new.identity,
            digest: fetched.cloned().unwrap_or(whole.digest()),
            files: listed,
            file: Mutex::new(file),
        })
    }

    /// Remembers what a build read, so that the next run looks there too. Fails if any of it has
    /// changed since the snapshot, because the variants would then come from different sources.
    pub fn learn(&self, reads: &Reads) -> Result<()> {
        let file = self.file.lock().expect("no holder panics");
        let mut state: State = files::read_json(&file).unwrap_or_default();
        for path in &reads.files {
            if state
                .files
                .get(&files::text_of(path))
                .is_some_and(|before| before.1 != look(path, Some(before)).1)
            {
                return Err(usage!(
                    "{} changed while the subject was being built; run again",
                    path.display()
                ));
            }
        }
        let known = state.reads.get_or_insert_default();
        known.files.extend(reads.files.iter().cloned());
        known.variables.extend(reads.variables.iter().cloned());
        state.observe_reads(&mut State::default());
        files::write_json(&file, &state)
    }
}

impl State {
    /// Takes the file out of `old` if it is unchanged, so that a large tree is held only once.
    /// What is left there in the end has changed, is new, or is gone.
    fn observe(&mut self, path: &Path, old: &mut Self) -> &Digest {
        let seen = self.files.entry(files::text_of(path)).or_insert_with_key(|name| {
            let before = old.files.remove(name);
            let now = look(path, before.as_ref());
            if old.identity != Digest::default() && before.is_none_or(|before| before.1 != now.1) {
                old.files.insert(name.clone(), Seen::default());
            }
            now
        });
        &seen.1
    }

    fn observe_reads(&mut self, old: &mut Self) {
        let reads = self.reads.clone().unwrap_or_default();
        for path in &reads.files {
            self.observe(path, old);
        }
        for name in reads.variables {
            let value = std::env::var_os(&name).map(|value| value.to_string_lossy().into_owned());
            self.variables.insert(name, Key::new("variable").with(&value).digest());
        }
    }
}

/// A file that is missing or unreadable has the empty digest.
fn look(path: &Path, before: Option<&Seen>) -> Seen {
    match (stamp(path), before) {
        (stamp @ Some(_), Some((known, digest))) if *known == stamp => (stamp, digest.clone()),
        (stamp, _) => (stamp, Digest::of_file(path).or_else(|_| Digest::of_entry(path)).unwrap_or_default()),
    }
}

/// None for a file so fresh that another write could leave its times the same.
fn stamp(path: &Path) -> Option<Stamp> {
    files::stamp(path)
        .filter(|stamp| files::changed_at(stamp).elapsed().is_ok_and(|age| age > Duration::from_secs(2)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]
        #[test]
        fn the_identity_changes_exactly_when_a_file_that_can_reach_the_build_does(
            edits in proptest::collection::vec(0..5usize, 1..8),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let root = files::real_path(folder.path()).unwrap();
            let store = crate::store::tests::store(&root.join("work"));
            let names = ["main.rs", "new.txt", "embedded.in", "bench.in", "target/x"];
            let reaches = [true, true, true, false, false];
            for name in ["Cargo.toml", "main.rs", "embedded.in", "bench.in"] {
                files::write(&root.join(name), "first").unwrap();
            }
            let take = || {
                let inputs = ["embedded.in", "bench.in"].map(|name| root.join(name)).into();
                Snapshot::take(None, std::slice::from_ref(&root), |_| false, inputs, &store).unwrap()
            };
            let mut last = take();
            last.learn(&Reads { files: [root.join("embedded.in")].into(), ..Reads::default() }).unwrap();
            for (turn, edit) in edits.into_iter().enumerate() {
                let path = root.join(names[edit]);
                files::write(&path, format!("edit{turn}")).unwrap();
                std::fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
                let next = take();
                prop_assert_eq!(next.identity != last.identity, reaches[edit], "{}", names[edit]);
                last = next;
            }
        }
    }
}
