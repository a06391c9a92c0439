//! The out folder, which may also hold the user's own files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{files, lock};
use crate::error::{Result, usage};
use crate::process::check_interrupt;
use crate::record::Events;

/// Lists the files in an out folder that pgoforge made, and so may replace.
const MANIFEST: &str = ".pgoforge-files";
const STAGING: &str = ".pgoforge-staging";
const LOCK: &str = ".pgoforge-lock";

/// A folder that results are published to.
#[derive(Clone, Debug)]
pub struct Out {
    pub folder: PathBuf,
}

impl Out {
    pub fn new(folder: &Path) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            return Err(usage!("--out names {}, which is not a folder", folder.display()));
        }
        Ok(Self { folder: files::real_path(folder)? })
    }

    /// The files here that pgoforge made, relative to the folder.
    pub fn own_files(&self) -> BTreeSet<PathBuf> {
        let listed: BTreeSet<PathBuf> = files::read_json(&self.folder.join(MANIFEST)).unwrap_or_default();
        listed.into_iter().filter(|file| files::stays_inside(file)).collect()
    }

    /// Whether `path` is something that pgoforge keeps here.
    pub fn owns(&self) -> impl Fn(&Path) -> bool + use<> {
        let (own, folder) = (self.own_files(), self.folder.clone());
        move |path| {
            path.strip_prefix(&folder).is_ok_and(|file| {
                own.contains(file) || [MANIFEST, STAGING, LOCK].iter().any(|name| file.starts_with(name))
            })
        }
    }

    /// Fails if publishing these files would cost the user one of theirs.
    pub fn check_free<'a>(&self, names: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let own = self.own_files();
        for name in names {
            let in_the_way = |path: &&Path| {
                let entry = fs::symlink_metadata(self.folder.join(path));
                entry.is_ok_and(|_| *path == name || !self.folder.join(path).is_dir()) && !own.contains(*path)
            };
            if let Some(path) = name.ancestors().find(in_the_way) {
                return Err(usage!(
                    "pgoforge did not make {}, and will not replace it\nMove it, or name another folder with --out.",
                    self.folder.join(path).display()
                ));
            }
        }
        Ok(())
    }

    /// Publishes what `stage` writes, and removes those of pgoforge's earlier files that `outdated`
    /// picks. Nothing here changes until every new file is whole and on this file system.
    pub fn publish(
        &self,
        events: &Events,
        outdated: impl Fn(&Path) -> bool,
        stage: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        files::create_folder(&self.folder)?;
        let _lock = lock(&self.folder.join(LOCK), events)?;
        let staging = self.folder.join(STAGING);
        files::empty_folder(&staging)?;
        let result = stage(&staging).and_then(|()| self.commit(&staging, outdated));
        files::remove(&staging)?;
        result
    }

    fn commit(&self, staging: &Path, outdated: impl Fn(&Path) -> bool) -> Result<()> {
        let mut new = files::walk(staging)?;
        self.check_free(new.iter().map(PathBuf::as_path))?;
        check_interrupt()?;
        let mut own = self.own_files();
        let fresh: BTreeSet<&PathBuf> = new.iter().collect();
        let stale: Vec<_> =
            own.iter().filter(|file| outdated(file) && !fresh.contains(file)).cloned().collect();
        own.extend(new.iter().cloned());
        let manifest = self.folder.join(MANIFEST);
        files::write_json(&manifest, &own)?;
        // A record that names a program is only ever found beside that program.
        new.sort_by_key(|file| file == Path::new("report.json"));
        for file in &new {
            files::rename(&staging.join(file), &self.folder.join(file))?;
        }
        for file in &stale {
            self.remove(file);
            own.remove(file);
        }
        files::write_json(&manifest, &own)
    }

    /// Removes every file that pgoforge made here, and the folders that this leaves empty.
    pub fn clean(&self) -> Result<()> {
        if !self.folder.join(LOCK).exists() {
            return Ok(());
        }
        self.own_files().iter().for_each(|file| self.remove(file));
        [STAGING, MANIFEST, LOCK].iter().try_for_each(|name| files::remove(&self.folder.join(name)))?;
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    fn remove(&self, file: &Path) {
        let _ = fs::remove_file(self.folder.join(file));
        for folder in file.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            let _ = fs::remove_dir(self.folder.join(folder));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn only_pgoforges_own_files_are_replaced_or_removed() {
        let folder = tempfile::tempdir().unwrap();
        let out = Out::new(folder.path()).unwrap();
        let events = Events::new(Arc::new(|_| {}));
        let publish = |name: &str| out.publish(&events, |_| true, |to| files::write(&to.join(name), "new"));
        files::write(&folder.path().join("bin/mine"), "mine").unwrap();
        publish("bin/old").unwrap();
        publish("bin/app").unwrap();
        assert!(!folder.path().join("bin/old").exists());
        assert!(publish("bin/mine").unwrap_err().to_string().contains("did not make"));
        assert!(publish("bin/mine/below").is_err());
        assert!(folder.path().join("bin/app").exists());
        out.clean().unwrap();
        assert_eq!(files::walk(folder.path()).unwrap(), [Path::new("bin/mine")]);
        assert_eq!(fs::read(folder.path().join("bin/mine")).unwrap(), b"mine");
    }
}
