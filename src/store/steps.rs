//! Steps: units of work that are kept under the digest of their inputs, and checked when they are read.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{self, Stamp};
use super::{Digest, Key, Store};
use crate::error::{At, Result};
use crate::process::{self, Log, check_interrupt, cores, spread};

/// A step's first line has its size and the digest of the rest, which is its facts and then its files.
const FACTS: &str = "facts";
/// A step that no run has used for this long is dropped, whatever room there is.
const LONGEST_KEPT: Duration = Duration::from_hours(30 * 24);

/// A finished step: its files, and what it found out.
#[derive(Clone, Debug)]
pub struct Step<T> {
    pub key: Digest,
    pub folder: PathBuf,
    pub facts: T,
}

impl<T> Step<T> {
    /// Makes the next run take this step again.
    pub fn forget(&self) -> Result<()> {
        files::remove(&self.folder.join(FACTS))
    }
}

/// A file as its step left it.
#[derive(Deserialize, PartialEq, Serialize)]
struct Sealed(Digest, u32, Option<Stamp>);

impl Sealed {
    /// A file that has the stamp which it had `before` is not read.
    fn of(path: &Path, before: Option<&Self>) -> Result<Self> {
        let facts = fs::symlink_metadata(path).at("read", path)?;
        let stamp = facts.is_file().then(|| files::stamp(path)).flatten();
        let known = before.filter(|before| stamp.is_some() && before.2 == stamp);
        let digest = known.map_or_else(|| Digest::of_entry(path), |known| Ok(known.0.clone()))?;
        Ok(Self(digest, facts.permissions().mode(), stamp))
    }
}

type Listing = BTreeMap<String, Sealed>;

fn look(folder: &Path, names: &[String], before: &Listing) -> Result<Listing> {
    let batches: Vec<_> = names.chunks(256).collect();
    let each = spread(batches.len(), cores(), |index| {
        let one = |name: &String| Ok((name.clone(), Sealed::of(&folder.join(name), before.get(name))?));
        batches[index].iter().map(one).collect::<Result<Vec<_>>>()
    })?;
    Ok(each.into_iter().flatten().collect())
}

fn write(folder: &Path, facts: &str, listing: &Listing) -> Result<()> {
    let body = format!("{facts}\n{}", serde_json::to_string(listing).at("write", folder)?);
    let blocks = |bytes: u64| bytes.next_multiple_of(4096);
    let size: u64 = listing.values().filter_map(|file| file.2).map(|stamp| blocks(stamp.0)).sum();
    let (draft, size) = (folder.join("facts.draft"), size + blocks(body.len() as u64) + 4096);
    files::write(&draft, format!("{size} {}\n{body}", Digest::of_bytes(body.as_bytes())))?;
    files::rename(&draft, &folder.join(FACTS))
}

fn read(folder: &Path) -> Option<(String, Listing)> {
    let text = fs::read_to_string(folder.join(FACTS)).ok()?;
    let (head, body) = text.split_once('\n')?;
    let (facts, listing) = body.split_once('\n')?;
    let is_whole = head.ends_with(&Digest::of_bytes(body.as_bytes()).to_string());
    Some((facts.into(), serde_json::from_str(listing).ok().filter(|_| is_whole)?))
}

fn seal(folder: &Path, facts: &str, before: &Listing) -> Result<()> {
    let names = files::walk(folder)?.into_iter().filter_map(|name| name.into_string().ok());
    write(folder, facts, &look(folder, &names.filter(|name| name != FACTS).collect::<Vec<_>>(), before)?)
}

impl Store {
    /// Runs `make` in an empty folder, unless a step with this key has finished before.
    ///
    /// The step counts as finished once its facts are renamed into the folder. All steps' folders
    /// have paths of one length, so no variant gains or loses by the length of its own.
    pub fn step<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        key: Key,
        make: impl FnOnce(&Path, &Log) -> Result<T>,
    ) -> Result<Step<T>> {
        if let Some(step) = self.finished(key.clone()) {
            self.events.reused(name);
            return Ok(step);
        }
        self.events.stage(name, || self.quiet_step(key, |folder| make(folder, &self.log(name)?)))
    }

    /// As [`Store::step`], for a part of a stage. It has no events and no log.
    pub fn quiet_step<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        let (digest, folder) = self.place(key.clone());
        let turn =
            Arc::clone(self.turns.lock().expect("no holder panics").entry(digest.clone()).or_default());
        let _turn = turn.lock().expect("no holder panics");
        if let Some(step) = self.finished(key) {
            return Ok(step);
        }
        files::remove(&folder.join(FACTS))?;
        files::empty_folder(&folder)?;
        let made = make(&folder);
        check_interrupt()?;
        // On a full disk a tool may cut a file short and exit with 0, or fail in a way that a run would survive.
        if process::is_disk_full(&self.root) {
            return Err(std::io::Error::other("the disk is full")).at("write to", &self.root);
        }
        let facts = made?;
        let text = serde_json::to_string(&facts).at("write", &folder)?;
        seal(&folder, &self.aliases.hide(&text), &Listing::new())?;
        self.has_grown.store(true, Ordering::Relaxed);
        Ok(Step { key: digest, folder, facts })
    }

    /// As [`Store::quiet_step`], where the key cannot cover every input. Only this command's own result is reused.
    pub fn current_step<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        let (digest, folder) = self.place(key.clone());
        if let Entry::Vacant(turn) = self.turns.lock().expect("no holder panics").entry(digest) {
            files::remove(&folder.join(FACTS))?;
            turn.insert(Arc::default());
        }
        self.quiet_step(key, make)
    }

    /// Keeps `facts` under `key`, in place of any that are there.
    pub fn remember<T: Serialize + DeserializeOwned>(&self, key: Key, facts: T) -> Result<()> {
        self.forget(key.clone())?;
        self.quiet_step(key, |_| Ok(facts)).map(drop)
    }

    pub fn forget(&self, key: Key) -> Result<()> {
        files::remove(&self.place(key).1.join(FACTS))
    }

    /// The step with this key, if it has finished before and its files are as it left them.
    pub fn finished<T: DeserializeOwned>(&self, key: Key) -> Option<Step<T>> {
        let (key, folder) = self.place(key);
        let (text, then) = read(&folder)?;
        let now = look(&folder, &then.keys().cloned().collect::<Vec<_>>(), &then).ok()?;
        if then.values().zip(now.values()).any(|(then, now)| (&then.0, then.1) != (&now.0, now.1)) {
            return None;
        } else if then != now {
            // The store was copied, and its files need not be read again.
            write(&folder, &text, &now).ok()?;
        }
        File::options().write(true).open(folder.join(FACTS)).ok()?.set_modified(SystemTime::now()).ok()?;
        Some(Step { key, folder, facts: serde_json::from_str(&self.aliases.restore(&text)).ok()? })
    }

    /// Takes the step that `path` lies in as it is now, after a tool has had to change it.
    pub fn accept_changes(&self, path: &Path) -> Result<()> {
        match self.step_around(path) {
            Some((folder, (facts, before))) => seal(folder, &facts, &before),
            None => Ok(()),
        }
    }

    /// The digests of the unchanged regular files in the step that `path` lies in, without reading them.
    pub fn known_digests(&self, path: &Path) -> BTreeMap<PathBuf, Digest> {
        let Some((folder, (_, listing))) = self.step_around(path) else { return BTreeMap::new() };
        let all = listing.into_iter().map(|(name, sealed)| (folder.join(name), sealed));
        all.filter(|(file, sealed)| sealed.2.is_some() && files::stamp(file) == sealed.2)
            .map(|(file, sealed)| (file, sealed.0))
            .collect()
    }

    fn step_around<'a>(&self, path: &'a Path) -> Option<(&'a Path, (String, Listing))> {
        let steps = self.path("steps");
        let folder = path.ancestors().find(|folder| folder.parent() == Some(&steps))?;
        Some((folder, read(folder)?))
    }

    /// The digest of `key`, which is the same wherever the store and the project lie.
    pub fn digest(&self, key: Key) -> Digest {
        key.rewritten(|text| self.aliases.hide(text)).digest()
    }

    /// Where the step with this key is, or would be.
    pub fn folder_of(&self, key: Key) -> PathBuf {
        self.place(key).1
    }

    fn place(&self, key: Key) -> (Digest, PathBuf) {
        let key = self.digest(key.with(env!("CARGO_PKG_VERSION")));
        let folder = self.path("steps").join(key.short());
        (key, folder)
    }

    /// Drops what was used least recently, until the store holds at most `limit` bytes.
    pub fn prune(&self, limit: u64) -> Result<()> {
        let is_old = |folder: &PathBuf| {
            let written = folder.metadata().and_then(|facts| facts.modified());
            written.is_ok_and(|time| time.elapsed().unwrap_or_default() > LONGEST_KEPT)
        };
        let checkpoints = files::list(&self.path(super::CHECKPOINTS))?;
        checkpoints.into_iter().filter(is_old).try_for_each(|folder| files::remove(&folder))?;
        let mark = self.path("limit.json");
        if !self.has_grown.load(Ordering::Relaxed) && files::read_json(&mark) == Some(limit) {
            return Ok(());
        }
        let facts_of = |folder: &Path| {
            let file = File::open(folder.join(FACTS)).ok()?;
            let used = file.metadata().ok()?.modified().ok()?;
            let head = BufReader::new(file).lines().next()?.ok()?;
            Some((used, head.split(' ').next()?.parse::<u64>().ok()?))
        };
        let steps = files::list(&self.path("steps"))?.into_iter().map(|step| (facts_of(&step), step));
        // What builds leave for the next one is the quickest to make again.
        let idle = files::list(&self.path(super::IDLE))?.into_iter();
        let mut all: Vec<_> =
            idle.map(|own| (files::size(&own).ok().map(|size| (self.opened, size)), own)).collect();
        all.extend(steps);
        all.sort_by_key(|(facts, _)| std::cmp::Reverse(*facts));
        let mut total = 0;
        for (facts, folder) in all {
            let recent = facts.filter(|(used, _)| used.elapsed().unwrap_or_default() < LONGEST_KEPT);
            match recent.map(|(_, size)| total + size).filter(|sum| *sum <= limit) {
                Some(sum) => total = sum,
                None => files::remove(&folder.join(FACTS)).and_then(|()| files::remove(&folder))?,
            }
        }
        files::write_json(&mark, &limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::failed;
    use crate::store::tests::store;

    fn with_file(store: &Store, name: &str, answer: u8) -> Step<(u8, PathBuf)> {
        let make = |folder: &Path| {
            files::write(&folder.join("file"), [answer; 9000]).map(|()| (answer, folder.into()))
        };
        store.quiet_step(Key::new(name).with(&store.path("input")), make).unwrap()
    }

    #[test]
    fn a_step_runs_once_and_a_failed_one_counts_as_never_run() {
        let work = tempfile::tempdir().unwrap();
        let store = store(work.path());
        let broken = store.step::<u8>("a", Key::new("a"), |folder, _| {
            files::write(&folder.join("half"), "")?;
            Err(failed!("broken"))
        });
        assert!(broken.is_err());
        let step = store.step("a", Key::new("a"), |_, _| Ok(1)).unwrap();
        assert!(!step.folder.join("half").exists());
        assert_eq!(store.step("a", Key::new("a"), |_, _| Ok(2)).unwrap().facts, 1);
        assert_eq!(store.step("a", Key::new("a").with(&1), |_, _| Ok(3)).unwrap().facts, 3);
    }

    #[test]
    fn a_step_whose_files_or_facts_are_damaged_is_taken_again() {
        let work = tempfile::tempdir().unwrap();
        let store = store(work.path());
        let folder = with_file(&store, "a", 1).folder;
        files::write(&folder.join("file"), "cut").unwrap();
        assert_eq!(with_file(&store, "a", 2).facts.0, 2);
        let facts = fs::read_to_string(folder.join(FACTS)).unwrap();
        files::write(&folder.join(FACTS), facts.replace("\n[2,", "\n[7,")).unwrap();
        assert_eq!(with_file(&store, "a", 3).facts.0, 3);
    }

    #[test]
    fn steps_follow_their_store_to_another_folder() {
        let work = tempfile::tempdir().unwrap();
        with_file(&store(&work.path().join("one")), "a", 1);
        files::copy_tree(&work.path().join("one"), &work.path().join("another")).unwrap();
        let step = with_file(&store(&work.path().join("another")), "a", 2);
        assert_eq!(step.facts, (1, step.folder));
    }

    #[test]
    fn the_steps_that_were_used_least_recently_make_room() {
        let work = tempfile::tempdir().unwrap();
        let store = store(work.path());
        for name in ["a", "b", "c", "a"] {
            with_file(&store, name, 1);
            std::thread::sleep(Duration::from_millis(20));
        }
        store.prune(45_000).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| with_file(&store, name, 2).facts.0), [1, 2, 1]);
    }
}
