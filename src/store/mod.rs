//! The work folder: keyed steps, the lock, publishing, packing and unpacking.
//!
//! All that pgoforge keeps is under `store/` in the work folder, which a marker file claims.

mod alias;
pub mod archive;
pub mod checked_archive;
mod digest;
pub mod files;
mod known;
mod lock;
mod publish;
mod steps;

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

pub use alias::Aliases;
pub use digest::{Digest, Key};
pub use known::{Known, settled_stamp};
pub use lock::lock;
pub use publish::Out;
pub use steps::Step;

use crate::error::{Result, usage};
use crate::process::{self, Log};
use crate::record::Events;

/// Marks a folder as a store, and is its lock.
pub const MARKER: &str = ".pgoforge-store";
/// In the store: the checkpoints of the workloads whose training is under way.
pub const CHECKPOINTS: &str = "checkpoints";
const IDLE: &str = "idle";
static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// A locked work folder.
pub struct Store {
    root: PathBuf,
    /// In the work folder: the root, or a link to it.
    place: PathBuf,
    opened: SystemTime,
    pub events: Events,
    pub aliases: Aliases,
    has_grown: AtomicBool,
    /// Two threads may want one step; the second waits for the first.
    turns: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    lock: File,
    swept: Mutex<Instant>,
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
            aliases: Aliases::new(&root, None),
            has_grown: AtomicBool::default(),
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
        store.install_shim(&store.launcher())?;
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

    /// The shim knows which tool it stands for by its own path, so each is a hard link and not a symbolic one.
    pub fn install_shim(&self, path: &Path) -> Result<()> {
        files::create_parent(path)?;
        fs::hard_link(self.launcher(), path).or_else(|_| files::write_program(path, SHIM))
    }

    /// Where a build folder of this name waits for the next build.
    pub fn idle(&self, name: &str) -> PathBuf {
        self.path(IDLE).join(name)
    }

    /// Makes keys and facts hold wherever the project's `folder` lies.
    pub fn for_project(mut self, folder: &Path) -> Self {
        self.aliases = Aliases::new(&self.root, Some(folder));
        self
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

    pub fn store(work: &Path) -> Store {
        Store::open(work, Events::new(Arc::new(|_| {}))).unwrap()
    }

    #[test]
    fn a_folder_of_other_files_is_never_claimed() {
        let work = tempfile::tempdir().unwrap();
        files::write(&work.path().join("store/mine"), "").unwrap();
        let refusal = Store::open(work.path(), Events::new(Arc::new(|_| {}))).err().unwrap();
        assert!(refusal.to_string().contains("did not make"));
    }
}
