//! The work folder: keyed steps, the lock, publishing, packing and unpacking.
//!
//! All that pgoforge keeps is under `store/` in the work folder, which a marker file claims.

pub mod archive;
pub mod checked_archive;
mod digest;
pub mod files;
mod lock;
mod publish;

use std::collections::hash_map::{Entry, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use digest::{Digest, Key};
pub use lock::lock;
pub use publish::Out;

use crate::error::{At, Result, usage};
use crate::process::{self, Log, check_interrupt};
use crate::record::Events;
use crate::shim::orders::{Orders, Role};

/// Marks a folder as a store, and is its lock.
pub const MARKER: &str = ".pgoforge-store";
/// In the store: the checkpoints of the workloads whose training is under way.
pub const CHECKPOINTS: &str = "checkpoints";
const FACTS: &str = "facts.json";
/// A step is dropped once this many successful runs have not used it.
const RUNS_KEPT: usize = 3;
static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// A locked work folder.
pub struct Store {
    root: PathBuf,
    /// In the work folder: the root, or a link to it.
    place: PathBuf,
    opened: SystemTime,
    pub events: Events,
    /// Two threads may want one step; the second waits for the first.
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    lock: File,
    swept: Mutex<Instant>,
}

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

impl Store {
    /// Waits for any other run that uses `work`.
    pub fn open(work: &Path, events: Events) -> Result<Self> {
        let is_new = !work.exists();
        fs::create_dir_all(work).map_err(|cause| {
            usage!(
                "could not create the work folder {}: {cause}\nName another with --work-dir.",
                work.display()
            )
        })?;
        if is_new {
            files::write(&work.join(".gitignore"), "*\n")?;
        }
        let place = files::real_path(work)?.join("store");
        if !is_plain(&place) && !place.exists() {
            files::symlink(&plain_home(&place)?, &place)?;
        }
        let root = files::real_path(&place)?;
        if !root.join(MARKER).exists() && !files::list(&root)?.is_empty() {
            return Err(usage!(
                "{} holds files that pgoforge did not make\nName another work folder with --work-dir.",
                root.display()
            ));
        }
        files::create_folder(&root)?;
        let (lock, earlier) = lock::lock_after(&root.join(MARKER), &events)?;
        // A run that was killed leaves its name in the lock, and its compilers at work in the store.
        earlier.iter().for_each(|owner| process::end_orphans(owner));
        let store = Self {
            root,
            place,
            opened: SystemTime::now(),
            events,
            turns: Mutex::default(),
            lock,
            swept: Mutex::new(Instant::now()),
        };
        files::create_folder(&store.path("steps"))?;
        files::create_folder(&store.path("logs"))?;
        files::empty_folder(&store.path("scratch"))?;
        let launch = Orders { role: Role::Launch, ..Orders::default() };
        store.install_shim(&store.launcher(), &launch)?;
        Ok(store)
    }

    /// What the store puts in the work folder.
    pub fn footprint(&self) -> [PathBuf; 2] {
        [self.place.clone(), self.place.with_file_name(".gitignore")]
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// An empty folder that lasts until the next run.
    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path("scratch").join(name);
        files::empty_folder(&folder)?;
        Ok(folder)
    }

    pub fn log(&self, name: &str) -> Result<Log> {
        let words: Vec<_> =
            name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem: String = words.join("-").chars().take(60).collect();
        Log::create(self.path("logs").join(format!("{stem}.log")))
    }

    /// Ends the daemons that finished workload runs left behind. It looks only a few times a second.
    pub fn sweep(&self) {
        if let Ok(mut swept) = self.swept.try_lock()
            && swept.elapsed() > Duration::from_millis(250)
        {
            process::end_daemons(&self.path("scratch"));
            *swept = Instant::now();
        }
    }

    /// The shim through which a workload's memory is measured.
    pub fn launcher(&self) -> PathBuf {
        self.path("scratch").join("launch")
    }

    /// The shim finds its orders by its own path, so each is a hard link and not a symbolic one.
    pub fn install_shim(&self, path: &Path, orders: &Orders) -> Result<()> {
        files::create_parent(path)?;
        if fs::hard_link(self.launcher(), path).is_err() {
            files::write_program(path, SHIM)?;
        }
        orders.write(path).at("write the orders of", path)
    }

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
        self.events.stage(name, || self.take(key, |folder| make(folder, &self.log(name)?)))
    }

    /// As [`Store::step`], for a part of a stage. It has no events and no log.
    pub fn quiet_step<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        self.finished(key.clone()).map_or_else(|| self.take(key, make), Ok)
    }

    /// As [`Store::quiet_step`], where the key cannot cover every input. Only this command's own result is reused.
    pub fn current_step<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        let mut turns = self.turns.lock().expect("no holder panics");
        if let Entry::Vacant(turn) = turns.entry(key.clone().digest()) {
            files::remove(&self.place(key.clone()).1.join(FACTS))?;
            turn.insert(Arc::default());
        }
        drop(turns);
        self.quiet_step(key, make)
    }

    fn take<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        let turn =
            Arc::clone(self.turns.lock().expect("no holder panics").entry(key.clone().digest()).or_default());
        let _turn = turn.lock().expect("no holder panics");
        if let Some(step) = self.finished(key.clone()) {
            return Ok(step);
        }
        let (key, folder) = self.place(key);
        files::remove(&folder.join(FACTS))?;
        files::empty_folder(&folder)?;
        let made = make(&folder);
        check_interrupt()?;
        // On a full disk a tool may cut a file short and exit with 0, or fail in a way that a run would survive.
        let lacked_room =
            made.as_ref().is_err_and(|error| error.to_string().contains("No space left on device"));
        if lacked_room || process::is_disk_full(&self.root) {
            return Err(std::io::Error::other("the disk is full")).at("write to", &self.root);
        }
        let facts = made?;
        files::write_json(&folder.join(FACTS), &facts)?;
        Ok(Step { key, folder, facts })
    }

    /// The step with this key, if it has finished before.
    pub fn finished<T: DeserializeOwned>(&self, key: Key) -> Option<Step<T>> {
        let (key, folder) = self.place(key);
        let facts = files::read_json(&folder.join(FACTS))?;
        let file = File::options().write(true).open(folder.join(FACTS)).ok()?;
        file.set_modified(SystemTime::now()).ok()?;
        Some(Step { key, folder, facts })
    }

    fn place(&self, key: Key) -> (Digest, PathBuf) {
        let key = key.with(&self.root).with(env!("CARGO_PKG_VERSION")).digest();
        let folder = self.path("steps").join(key.short());
        (key, folder)
    }

    /// Drops the steps that recent runs did not use.
    pub fn prune(&self) -> Result<()> {
        files::remove(&self.path(CHECKPOINTS))?;
        let file = self.path("runs.json");
        let mut runs: Vec<SystemTime> = files::read_json(&file).unwrap_or_default();
        // File times come from a coarser clock.
        runs.insert(0, self.opened - Duration::from_secs(2));
        runs.truncate(RUNS_KEPT);
        files::write_json(&file, &runs)?;
        let Some(oldest) = runs.get(RUNS_KEPT - 1) else { return Ok(()) };
        for step in files::list(&self.path("steps"))? {
            let used = fs::metadata(step.join(FACTS)).and_then(|facts| facts.modified());
            if !used.is_ok_and(|used| used >= *oldest) {
                files::remove(&step.join(FACTS))?;
                files::remove(&step)?;
            }
        }
        Ok(())
    }

    /// Removes the store, and the work folder too if nothing else is in it.
    pub fn destroy(self) -> Result<()> {
        let others = files::list(&self.root)?.into_iter().filter(|path| !path.ends_with(MARKER));
        others.into_iter().try_for_each(|path| files::remove(&path))?;
        files::remove(&self.root)?;
        files::remove(&self.place)?;
        let work = self.place.parent().unwrap_or(&self.place);
        let ignore = work.join(".gitignore");
        if files::list(work)? == [ignore.clone()] && fs::read(&ignore).is_ok_and(|text| text == b"*\n") {
            files::remove(&ignore)?;
            let _ = fs::remove_dir(work);
        }
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        process::end_daemons(&self.path("scratch"));
        let _ = self.lock.set_len(0);
    }
}

/// LLVM's tools expand `%` in a path, Makefiles split it at spaces, and PATH and compiler flags
/// split it at `:`, `,` and `=`.
fn is_plain(path: &Path) -> bool {
    path.to_str().is_some_and(|text| {
        text.chars().all(|c| !c.is_ascii() || c.is_ascii_alphanumeric() || "/._-+@~".contains(c))
    })
}

/// pgoforge's folder in the user's cache: where it is asked to be, and then where it usually is.
pub fn cache_folders() -> impl Iterator<Item = PathBuf> {
    let caches = [
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from),
        std::env::home_dir().map(|home| home.join(".cache")),
    ];
    caches.into_iter().flatten().filter(|cache| cache.is_absolute()).map(|cache| cache.join("pgoforge"))
}

/// A folder in the user's cache, for a store whose own `place` has no plain path.
fn plain_home(place: &Path) -> Result<PathBuf> {
    let name = Key::new("store").with(&place.to_string_lossy()).digest();
    let homes = cache_folders().flat_map(|cache| files::real_path(&cache.join(name.short())));
    homes.filter(|home| is_plain(home)).find(|home| fs::create_dir_all(home).is_ok()).ok_or_else(|| {
        usage!("build tools cannot work under {}\nName a folder whose path has no spaces or signs with --work-dir.", place.display())
    })
}

#[cfg(test)]
pub(crate) mod tests {

    use super::*;
    use crate::error::failed;

    pub fn store(work: &Path) -> Store {
        Store::open(work, Events::new(Arc::new(|_| {}))).unwrap()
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
    fn a_folder_of_other_files_is_never_claimed() {
        let work = tempfile::tempdir().unwrap();
        files::write(&work.path().join("store/mine"), "").unwrap();
        let refusal = Store::open(work.path(), Events::new(Arc::new(|_| {}))).err().unwrap();
        assert!(refusal.to_string().contains("did not make"));
    }
}
