//! The user's source as this run found it: every file, by its contents.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::copy::{is_source_folder, linked_source};
use crate::error::Result;
use crate::store::files::{self, Stamp};
use crate::store::{Digest, Key, Store, settled_stamp};

/// Each file's stamp when it was last read, and its digest.
type Known = BTreeMap<String, (Option<Stamp>, Digest)>;

pub struct Snapshot {
    /// Over every file's name and contents.
    pub digest: Digest,
    /// The same without the files that workloads name, which count for those workloads alone.
    pub shared: Digest,
    /// The same without hidden files either, such as a CI service's. The source gets a new build time with this.
    pub edition: Digest,
    /// A short digest of each of the user's files, by its name within its folder.
    pub files: BTreeMap<String, String>,
    /// The latest change to a file that was then given an earlier time.
    backdated: Option<SystemTime>,
}

impl Snapshot {
    /// A `fetched` tree does not change. `roots` are the user's folders, within which `is_apart` picks
    /// files that are no source.
    pub fn take(
        fetched: Option<&Digest>,
        roots: &[PathBuf],
        is_apart: impl Fn(&Path) -> bool,
        workload_files: &BTreeSet<PathBuf>,
        store: &Store,
    ) -> Result<Self> {
        let name = Key::new("snapshot").with(roots).digest();
        let file = store.path("snapshots").join(format!("{}.json", name.short()));
        let mut old: Known = files::read_json(&file).unwrap_or_default();
        let (mut new, mut is_same, mut backdated) = (Known::new(), true, None);
        let [mut whole, mut shared, mut edition] = [(); 3].map(|()| Key::new("source"));
        let (mut folders, mut listed, mut next) = (roots.to_vec(), BTreeMap::new(), 0);
        while let Some(root) = folders.get(next).cloned() {
            for name in files::walk_where(&root, |folder| is_source_folder(folder) && !is_apart(folder))? {
                let (path, text) = (root.join(&name), files::text_of(&name));
                // In a worktree or a submodule, `.git` is a file that holds a path.
                if is_apart(&path) || name.ends_with(".git") {
                    continue;
                }
                let stamp = settled_stamp(&path);
                let known =
                    old.remove(&files::text_of(&path)).filter(|known| stamp.is_some() && known.0 == stamp);
                is_same &= known.is_some();
                // A file that cannot be read has the empty digest.
                let read = || Digest::of_file(&path).or_else(|_| Digest::of_entry(&path)).unwrap_or_default();
                let digest = known.map_or_else(read, |known| known.1);
                whole = whole.with(&text).with(&digest);
                if !workload_files.contains(&path) {
                    shared = shared.with(&text).with(&digest);
                    edition = if text.starts_with('.') { edition } else { edition.with(&text).with(&digest) };
                }
                let times = stamp.or_else(|| files::stamp(&path));
                let times = times
                    .map(|own| (files::changed_at(&(0, 0, 0, 0, own.2, own.3)), files::changed_at(&own)));
                let hidden =
                    times.filter(|(modified, changed)| *modified + Duration::from_secs(1) < *changed);
                backdated = backdated.max(hidden.map(|(_, changed)| changed));
                listed.insert(text, digest.short().chars().take(8).collect());
                new.insert(files::text_of(&path), (stamp, digest));
                let linked =
                    (stamp.is_none() || path.is_dir()).then(|| linked_source(&path, &root)).flatten();
                folders.extend(
                    linked.filter(|own| own.is_dir() && !folders.iter().any(|known| own.starts_with(known))),
                );
            }
            next += 1;
        }
        if !is_same || !old.is_empty() {
            files::write_json(&file, &new)?;
        }
        let [digest, shared, edition] =
            [whole, shared, edition].map(|key| fetched.cloned().unwrap_or(key.digest()));
        Ok(Self { digest, shared, edition, files: listed, backdated })
    }

    /// Whether a file has changed since `time` in a way that a tool which goes by times would miss.
    pub fn has_hidden_change(&self, time: SystemTime) -> bool {
        self.backdated > Some(time)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        #[test]
        fn each_digest_changes_exactly_when_one_of_its_files_does_whatever_their_times(
            edits in proptest::collection::vec(0..5usize, 1..8),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let root = files::real_path(folder.path()).unwrap();
            let store = crate::store::tests::store(&root.join("work"));
            let cases = [("main.rs", 3), ("new.txt", 3), (".ci/job", 2), ("bench.in", 1), ("target/x", 0)];
            ["Cargo.toml", "main.rs", "bench.in"].iter().for_each(|name| files::write(&root.join(name), "first").unwrap());
            let inputs = [root.join("bench.in")].into();
            let take = || Snapshot::take(None, std::slice::from_ref(&root), |_| false, &inputs, &store).unwrap();
            let mut last = take();
            for (turn, (name, digests)) in edits.into_iter().map(|edit| cases[edit]).enumerate() {
                files::write(&root.join(name), format!("edit{turn}")).unwrap();
                std::fs::File::open(root.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
                let next = take();
                let changed = [next.digest != last.digest, next.shared != last.shared, next.edition != last.edition];
                prop_assert_eq!(changed, [digests >= 1, digests >= 2, digests >= 3], "{}", name);
                last = next;
            }
        }
    }
}
