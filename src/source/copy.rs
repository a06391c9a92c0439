//! Copies of a source tree, in which a build or a workload may write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{At, Result, usage};
use crate::process::{Cmd, check_interrupt, cores, spread};
use crate::store::files::{self, Stamp};
use crate::store::{self, settled_stamp};

/// False for version control, build caches and pgoforge's own store.
pub fn is_source_folder(folder: &Path) -> bool {
    let is_control = [".git", ".hg", ".svn", ".jj", ".pgoforge"].iter().any(|name| folder.ends_with(name));
    let is_target = folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists();
    !is_control && !is_target && !folder.join("CACHEDIR.TAG").exists() && !folder.join(store::MARKER).exists()
}

/// What a link in the tree at `root` leads to, unless that is Bazel's output, pgoforge's, or a folder around the link.
pub(super) fn linked_source(link: &Path, root: &Path) -> Option<PathBuf> {
    let is_followed = link.is_symlink() && !files::name_of(link).starts_with("bazel-");
    let target = std::fs::canonicalize(link).ok().filter(|_| is_followed)?;
    (!root.starts_with(&target) && !link.starts_with(&target) && is_source_folder(&target)).then_some(target)
}

#[derive(Clone, Debug)]
enum Entry {
    Folder,
    Link(PathBuf),
    /// Where it is, and its stamp.
    File(PathBuf, Option<Stamp>),
}

/// What a copy is to hold, by each entry's place in it.
#[derive(Clone, Debug, Default)]
pub struct Listing(BTreeMap<PathBuf, Entry>);

/// For each file of a copy: the stamp of its source, and its own.
type Ledger = BTreeMap<String, (Stamp, Stamp)>;

impl Listing {
    /// A link that would lead back to the user's files stands for a copy of them.
    pub fn of(root: &Path, is_source: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(root, "".as_ref(), is_source).map(|()| listing)
    }

    fn add(&mut self, root: &Path, place: &Path, is_source: &dyn Fn(&Path) -> bool) -> Result<()> {
        // Builds ask git for their version.
        let is_taken = |entry: &walkdir::DirEntry| {
            let path = entry.path();
            path.ends_with(".git")
                || is_source(path) && (!entry.file_type().is_dir() || is_source_folder(path))
        };
        for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_taken) {
            let entry = entry.at("list", root)?;
            let (path, kind) = (entry.path(), entry.file_type());
            let name = path.strip_prefix(root).expect("under the root");
            let found = match std::fs::read_link(path).ok().filter(|_| kind.is_symlink()) {
                Some(target) if stays_within(name, &target) => Entry::Link(target),
                Some(_) => match linked_source(path, root) {
                    Some(folder) if folder.is_dir() && place.components().count() < 64 => {
                        self.add(&folder, &place.join(name), is_source).map(|()| Entry::Folder)?
                    }
                    Some(file) if file.is_file() => Entry::File(file.clone(), settled_stamp(&file)),
                    _ => continue,
                },
                None if kind.is_dir() => Entry::Folder,
                None if kind.is_file() => Entry::File(path.into(), settled_stamp(path)),
                None => continue,
            };
            self.0.insert(place.join(name), found);
        }
        Ok(())
    }

    /// The objects, archives, programs and precompiled headers in it that git, asked in `root`, does not hold.
    pub fn leftovers(&self, root: &Path) -> Vec<PathBuf> {
        let mut compiled = self.compiled_files();
        if !compiled.is_empty() {
            let tracked = Cmd::new("git")
                .args(["ls-files", "-z", "--recurse-submodules"])
                .folder(root)
                .read()
                .unwrap_or_default();
            let tracked: BTreeSet<_> = tracked.split('\0').map(Path::new).collect();
            compiled.retain(|file| !tracked.contains(&**file));
        }
        compiled
    }

    fn compiled_files(&self) -> Vec<PathBuf> {
        let marks: [&[u8]; 6] = [b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"BC\xc0\xde", b"gpch", b"CPCH"];
        let is_compiled = |name: &Path, file: &Path| {
            let ending = name.extension().and_then(|ending| ending.to_str()).unwrap_or_default();
            let mut start = [0; 8];
            // libtool's stand for objects. No compiler writes a file under a source file's name.
            ["lo", "la"].contains(&ending)
                && crate::recipe::read_text(file).is_ok_and(|text| text.contains("libtool"))
                || !["c", "h", "cc", "cpp", "hpp", "txt", "md"].contains(&ending)
                    && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                    && marks.iter().any(|mark| start.starts_with(mark))
        };
        let all = self.0.iter().filter(|(name, _)| !name.starts_with(".git"));
        all.filter(|(name, entry)| matches!(entry, Entry::File(file, _) if is_compiled(name, file)))
            .map(|own| own.0.clone())
            .collect()
    }

    pub fn without(mut self, names: &[PathBuf]) -> Self {
        names.iter().for_each(|name| drop(self.0.remove(name)));
        self
    }

    /// Makes `to` hold just these entries. The files that an earlier call put there, and that nothing has
    /// changed since, are not copied again; it lists them in `ledger`.
    pub fn copy_to(&self, to: &Path, ledger: Option<&Path>) -> Result<()> {
        let mut known: Ledger = ledger.and_then(files::read_json).unwrap_or_default();
        files::create_folder(to)?;
        let (mut entries, mut kept) = (WalkDir::new(to).min_depth(1).into_iter(), Ledger::new());
        while let Some(entry) = entries.next() {
            let entry = entry.at("list", to)?;
            let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
            let name = path.strip_prefix(to).expect("under the root");
            match (self.0.get(name), known.remove_entry(&files::text_of(name))) {
                (Some(Entry::Folder), _) if is_folder => {}
                (Some(Entry::File(_, stamp)), Some((name, then)))
                    if stamp.zip(files::stamp(path)) == Some(then) =>
                {
                    kept.insert(name, then);
                }
                _ => {
                    if is_folder {
                        entries.skip_current_dir();
                    }
                    files::remove(path)?;
                }
            }
        }
        let mut absent = Vec::new();
        for (name, entry) in &self.0 {
            match entry {
                Entry::Folder => files::create_folder(&to.join(name))?,
                Entry::Link(target) => files::symlink(target, &to.join(name))?,
                Entry::File(file, stamp) if !kept.contains_key(&files::text_of(name)) => {
                    absent.push((name, file, *stamp))
                }
                Entry::File(..) => {}
            }
        }
        // Neighbours stay together, because the kernel locks a folder to add a file to it.
        let batches: Vec<_> = absent.chunks(256).collect();
        let copy = |(name, file, stamp): &(&PathBuf, &PathBuf, Option<Stamp>)| {
            files::copy(file, &to.join(name))?;
            if ledger.is_some()
                && !name.starts_with(".git")
                && stamp.is_some()
                && *stamp != files::stamp(file)
            {
                return Err(usage!(
                    "{} changed while the subject was being built; run again",
                    file.display()
                ));
            }
            Ok(stamp.zip(files::stamp(&to.join(name))).map(|both| (files::text_of(name), both)))
        };
        let copied = spread(batches.len(), cores(), |index| {
            check_interrupt()?;
            batches[index].iter().map(copy).collect::<Result<Vec<_>>>()
        })?;
        kept.extend(copied.into_iter().flatten().flatten());
        ledger.filter(|_| !absent.is_empty()).map_or(Ok(()), |ledger| files::write_json(ledger, &kept))
    }
}

/// Whether a link at `name` in a tree leads to another place in that tree, wherever the tree is.
fn stays_within(name: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    };
    target.components().try_fold(name.components().count() - 1, step).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_a_build_has_used_is_made_whole_again_without_copying_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        ["a", "b", "deep/c"].iter().for_each(|name| files::write(&at("source").join(name), name).unwrap());
        std::thread::sleep(std::time::Duration::from_millis(50));
        let listing = Listing::of(&at("source"), &|_| true).unwrap();
        let copy = || listing.copy_to(&at("copy"), Some(&at("ledger"))).unwrap();
        copy();
        let untouched = files::stamp(&at("copy/a"));
        ["copy/b", "copy/made/x.o"].iter().for_each(|name| files::write(&at(name), "built").unwrap());
        files::remove(&at("copy/deep")).unwrap();
        copy();
        assert_eq!(
            store::Digest::of_tree(&at("copy")).unwrap(),
            store::Digest::of_tree(&at("source")).unwrap()
        );
        assert!(files::stamp(&at("copy/a")) == untouched && !at("copy/made").exists());
    }
}
