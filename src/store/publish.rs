//! The out folder, which may also hold the user's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Digest, files, lock};
use crate::error::{At, Result, usage};
use crate::process::{check_interrupt, cores, rename_all, spread};
use crate::record::Events;

/// Lists the files in an out folder that pgoforge made, and so may replace, each with its digest.
const MANIFEST: &str = ".pgoforge-files";
/// Lists the empty folders that were published, if there are any.
const EMPTY: &str = ".pgoforge-folders";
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
        self.manifest().into_keys().collect()
    }

    fn empty_folders(&self) -> BTreeSet<PathBuf> {
        let listed: Vec<PathBuf> = files::read_json(&self.folder.join(EMPTY)).unwrap_or_default();
        listed.into_iter().filter(|folder| files::stays_inside(folder)).collect()
    }

    fn manifest(&self) -> BTreeMap<PathBuf, Digest> {
        let file = self.folder.join(MANIFEST);
        // It may also be a list of names alone.
        let names = || {
            Some(
                files::read_json::<Vec<_>>(&file)?
                    .into_iter()
                    .map(|name| (name, Digest::default()))
                    .collect(),
            )
        };
        let listed: BTreeMap<PathBuf, Digest> = files::read_json(&file).or_else(names).unwrap_or_default();
        listed.into_iter().filter(|(file, _)| files::stays_inside(file)).collect()
    }

    /// Those of its own `names` that someone has changed since. They are the user's now.
    fn changed(&self, names: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (own, found) = (self.manifest(), digests(&self.folder, names)?);
        let is_changed = |(name, found): &(&PathBuf, Option<Digest>)| {
            // An empty digest is left by a command that was killed as it replaced the file.
            own.get(*name)
                .zip(found.as_ref())
                .is_some_and(|(own, found)| own != found && *own != Digest::default())
        };
        Ok(names.iter().zip(found).filter(is_changed).map(|(name, _)| name.clone()).collect())
    }

    /// Whether `path` is something that pgoforge keeps here.
    pub fn owns(&self) -> impl Fn(&Path) -> bool + use<> {
        let (own, folder) = (self.own_files(), self.folder.clone());
        move |path| {
            path.strip_prefix(&folder).is_ok_and(|file| {
                let set_aside = file.to_str().and_then(|name| name.rsplit_once(".changed-"));
                own.contains(set_aside.map_or(file, |(name, _)| name.as_ref()))
                    || [MANIFEST, EMPTY, STAGING, LOCK].iter().any(|name| file.starts_with(name))
            })
        }
    }

    /// Fails if publishing these files would cost the user one of theirs.
    pub fn check_free<'a>(&self, names: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let (own, empty) = (self.own_files(), self.empty_folders());
        let holds_only_own = |folder: &Path| {
            let inside = files::walk(&self.folder.join(folder)).unwrap_or_default();
            let inside: Vec<_> = inside.iter().map(|file| folder.join(file)).collect();
            (!inside.is_empty() || empty.iter().any(|own| own.starts_with(folder)))
                && inside.iter().all(|file| own.contains(file))
                && self.changed(&inside).is_ok_and(|changed| changed.is_empty())
        };
        for path in names.into_iter().map(|name| self.landing(name, &own)) {
            let is_own =
                |entry: fs::Metadata| if entry.is_dir() { holds_only_own(path) } else { own.contains(path) };
            if !self.folder.join(path).symlink_metadata().map_or(true, is_own) {
                return Err(usage!(
                    "pgoforge did not make {}, and will not replace it\nMove it, or name another folder with --out.",
                    self.folder.join(path).display()
                ));
            }
        }
        Ok(())
    }

    /// What has to be moved here for the file `name` to arrive: the highest of its folders that is not
    /// here yet, or else the file. One of our `own` links is no folder, wherever it leads.
    fn landing<'a>(&self, name: &'a Path, own: &BTreeSet<PathBuf>) -> &'a Path {
        let folders = name.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        folders
            .filter(|folder| own.contains(*folder) || !self.folder.join(folder).is_dir())
            .last()
            .unwrap_or(name)
    }

    /// Publishes what `stage` writes, and removes those of pgoforge's earlier files that `outdated`
    /// picks, except release archives. Nothing here changes until every new file is whole and on this file system.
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
        let result = stage(&staging).and_then(|()| self.commit(&staging, outdated, events));
        files::remove(&staging)?;
        result
    }

    fn commit(&self, staging: &Path, outdated: impl Fn(&Path) -> bool, events: &Events) -> Result<()> {
        let mut new = files::walk(staging)?;
        self.check_free(new.iter().map(PathBuf::as_path))?;
        let folders = files::folders(staging)?;
        let is_empty =
            |name: &&PathBuf| staging.join(name).read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let empty: BTreeSet<_> = folders.keys().filter(is_empty).cloned().collect();
        self.check_free(empty.iter().filter(|name| !self.folder.join(name).is_dir()).map(PathBuf::as_path))?;
        let mut own = self.manifest();
        let archives = release_archives(&own);
        let outdated = |file: &Path| outdated(file) && !archives.contains(file);
        let fresh: BTreeMap<_, _> = new.iter().cloned().zip(digests(staging, &new)?).collect();
        let stale: Vec<_> =
            own.keys().filter(|file| outdated(file) && !fresh.contains_key(*file)).cloned().collect();
        let changed = self.changed(&[&new[..], &stale].concat())?;
        let asides: Vec<_> = changed.iter().map(|file| aside(self.folder.join(file))).collect();

        // Reports go first and come last, so that even a crash leaves none beside another run's program.
        let is_report = |file: &PathBuf| file.with_extension("") == Path::new("report");
        new.sort_by_key(|file| (is_report(file), file == Path::new("report.json")));
        let is_result = !new.iter().all(is_report);
        let reports = new.iter().rev().take_while(|file| is_result && is_report(file));
        let earlier = own.keys().cloned().collect();
        let mut landings: Vec<_> = new.iter().map(|file| self.landing(file, &earlier)).collect();
        let mut landed = BTreeSet::new();
        landings.retain(|path| landed.insert(*path));
        let stays = |path: &Path| own.contains_key(path) && !fresh.contains_key(path) && !outdated(path);
        if let Some(file) = landings.iter().find(|path| stays(path)) {
            return Err(io::Error::from(io::ErrorKind::NotADirectory)).at("create", self.folder.join(file));
        }
        let (in_the_way, left_over): (Vec<_>, Vec<_>) =
            stale.iter().partition(|file| file.ancestors().any(|path| landed.contains(path)));
        let spare = |name: &str| staging.join(STAGING).join(name);
        let discard = |files: Vec<&PathBuf>| {
            let is_there = |file: &&PathBuf| {
                self.folder.join(file).symlink_metadata().is_ok_and(|entry| !entry.is_dir())
            };
            let files = files.into_iter().filter(|file| is_there(file) && !changed.contains(file));
            Vec::from_iter(files.map(|file| (self.folder.join(file), spare("discarded"))))
        };
        // A file takes the place of these, which discarding has emptied.
        let is_folder =
            |path: &&&Path| self.folder.join(path).symlink_metadata().is_ok_and(|entry| entry.is_dir());
        let emptied = landings.iter().filter(is_folder).enumerate();
        own.extend(new.iter().map(|file| (file.clone(), Digest::default())));
        files::write_json(&spare("during"), &own)?;
        own.retain(|file, _| stale.binary_search(file).is_err());
        own.extend(fresh.into_iter().map(|(file, digest)| (file, digest.unwrap_or_default())));
        files::write_json(&spare("after"), &own)?;
        let moves = [
            asides.clone(),
            vec![(spare("during"), self.folder.join(MANIFEST))],
            discard(reports.collect()),
            discard(in_the_way),
            emptied.map(|(index, path)| (self.folder.join(path), spare(&index.to_string()))).collect(),
            landings.iter().map(|path| (staging.join(path), self.folder.join(path))).collect(),
            discard(left_over),
            vec![(spare("after"), self.folder.join(MANIFEST))],
        ];

        check_interrupt()?;
        rename_all(&moves.concat()).at("move files into", &self.folder)?;
        stale.iter().for_each(|file| self.remove_empty_folders(file));
        self.publish_folders(&folders, empty, outdated)?;
        for (file, aside) in asides {
            let (file, aside) = (file.display(), aside.display());
            events.say(format!("{file} was changed after it was published, and is kept as {aside}"));
        }
        Ok(())
    }

    /// Moving files into place leaves out the `empty` folders, and the modes of the `folders` that were
    /// here already. One that holds the user's files too keeps the user's mode.
    fn publish_folders(
        &self,
        folders: &files::Folders,
        mut empty: BTreeSet<PathBuf>,
        outdated: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        for earlier in self.empty_folders() {
            if !outdated(&earlier) {
                empty.insert(earlier);
            } else if !folders.contains_key(&earlier) {
                self.remove_if_empty(&earlier);
            }
        }
        let own = self.own_files();
        for (name, mode) in folders {
            let folder = self.folder.join(name);
            files::create_folder(&folder)?;
            if !folder.is_symlink()
                && files::mode(&folder)? & !0o2000 != *mode
                && files::walk(&folder)?.iter().all(|file| own.contains(&name.join(file)))
            {
                files::set_mode(&folder, *mode)?;
            }
        }
        let list = self.folder.join(EMPTY);
        if empty.is_empty() { files::remove(&list) } else { files::write_json(&list, &empty) }
    }

    /// Removes every file that pgoforge made here, and the folders that this leaves empty.
    pub fn clean(&self) -> Result<()> {
        if !self.folder.join(LOCK).exists() {
            return Ok(());
        }
        let own = Vec::from_iter(self.own_files());
        let changed = self.changed(&own)?;
        for file in own.iter().filter(|file| !changed.contains(file)) {
            let _ = fs::remove_file(self.folder.join(file));
            self.remove_empty_folders(file);
        }
        self.empty_folders().iter().for_each(|folder| self.remove_if_empty(folder));
        [STAGING, MANIFEST, EMPTY, LOCK]
            .iter()
            .try_for_each(|name| files::remove(&self.folder.join(name)))?;
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    fn remove_empty_folders(&self, above: &Path) {
        self.remove_if_empty(above.parent().unwrap_or(above));
    }

    /// Also the folders above `folder` that this leaves empty.
    fn remove_if_empty(&self, folder: &Path) {
        for folder in folder.ancestors().filter(|folder| !folder.as_os_str().is_empty()) {
            let _ = fs::remove_dir(self.folder.join(folder));
        }
    }
}

/// What `package` wrote: each archive at the top that has a sum beside it, and that sum.
fn release_archives(own: &BTreeMap<PathBuf, Digest>) -> BTreeSet<PathBuf> {
    let sums = own
        .keys()
        .filter(|file| file.iter().count() == 1 && files::name_of(file).ends_with(".tar.gz.sha256"));
    sums.flat_map(|sum| [sum.with_extension(""), sum.clone()]).collect()
}

/// A `file` that the user changed, and a free name to keep it under.
fn aside(file: PathBuf) -> (PathBuf, PathBuf) {
    let mut names = (1..).map(|number| PathBuf::from(format!("{}.changed-{number}", file.display())));
    let free = names.find(|name| name.symlink_metadata().is_err()).expect("there is no end of numbers");
    (file, free)
}

/// None for a file that is not there.
fn digests(folder: &Path, names: &[PathBuf]) -> Result<Vec<Option<Digest>>> {
    spread(names.len(), cores(), |index| Ok(Digest::of_entry(&folder.join(&names[index])).ok()))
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
        files::write(&folder.path().join("bin/app"), "signed").unwrap();
        publish("bin/app").unwrap();
        assert_eq!(fs::read(folder.path().join("bin/app.changed-1")).unwrap(), b"signed");
        assert!(out.owns()(&out.folder.join("bin/app.changed-1")));
        files::write(&folder.path().join(MANIFEST), r#"["bin/app"]"#).unwrap();
        publish("report.md").unwrap();
        files::write(&folder.path().join("report.md"), "edited").unwrap();
        out.clean().unwrap();
        assert_eq!(
            files::walk(folder.path()).unwrap(),
            ["bin/app.changed-1", "bin/mine", "report.md"].map(Path::new)
        );
        assert_eq!(fs::read(folder.path().join("bin/mine")).unwrap(), b"mine");
    }

    #[test]
    fn a_name_can_be_a_file_a_folder_or_a_link_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let out = Out::new(folder.path()).unwrap();
        let events = Events::new(Arc::new(|_| {}));
        let publish = |shape: &str| {
            out.publish(
                &events,
                |_| true,
                |to| {
                    files::write(&to.join("lib/deep/a"), "real")?;
                    match shape {
                        "link" => files::symlink("lib".as_ref(), &to.join("other")),
                        file => files::write(&to.join(file), "other"),
                    }
                },
            )
        };
        let shapes = ["other", "other/deep/a", "link"];
        for shape in shapes.iter().flat_map(|first| shapes.iter().flat_map(move |second| [first, second])) {
            publish(shape).unwrap();
            let name = shape.replace("link", "other");
            assert_eq!(
                files::walk(folder.path()).unwrap(),
                [MANIFEST, LOCK, "lib/deep/a", &name].map(Path::new)
            );
            assert_eq!(folder.path().join("other").is_symlink(), *shape == "link");
            assert_eq!(fs::read(folder.path().join("lib/deep/a")).unwrap(), b"real");
        }
        let beside = out.publish(&events, |_| false, |to| files::write(&to.join("other/report.md"), ""));
        assert!(
            beside.unwrap_err().to_string().contains("other") && folder.path().join("other").is_symlink()
        );
        publish("other/deep/a").unwrap();
        for mine in ["other/mine", "other/deep/a"] {
            files::write(&folder.path().join(mine), "mine").unwrap();
            assert!(publish("other").unwrap_err().to_string().contains("did not make"));
            assert_eq!(fs::read(folder.path().join(mine)).unwrap(), b"mine");
            files::remove(&folder.path().join(mine)).unwrap();
        }
    }
}
