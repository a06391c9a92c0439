//! File operations whose errors name the file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use crate::error::{At, Result};
use crate::process::{check_interrupt, cores, spread};

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).at("create", folder)
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), create_folder)
}

pub fn empty_folder(folder: &Path) -> Result<()> {
    remove(folder)?;
    create_folder(folder)
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path).at("remove", path),
        Ok(_) => fs::remove_file(path).at("remove", path),
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).at("read", path)
}

/// The first match of a short `pattern`, without holding the whole file.
pub fn find(path: &Path, pattern: &regex::bytes::Regex) -> Result<Option<String>> {
    const OVERLAP: usize = 8 << 10;
    let (mut file, mut window) = (File::open(path).at("read", path)?, Vec::new());
    while (&mut file).take(1 << 20).read_to_end(&mut window).at("read", path)? > 0 {
        if let Some(found) = pattern.find(&window) {
            return Ok(Some(String::from_utf8_lossy(found.as_bytes()).into()));
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(None)
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    fs::write(path, contents).at("write", path)
}

pub fn write_program(path: &Path, contents: &[u8]) -> Result<()> {
    write(path, contents)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).at("write", path)
}

/// Replaces `path` by a rename, so that a reader finds the old text or the new.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("draft");
    create_parent(path)?;
    let mut file = BufWriter::new(File::create(&draft).at("write", path)?);
    serde_json::to_writer(&mut file, value).at("write", path)?;
    file.flush().at("write", path)?;
    rename(&draft, path)
}

/// For pgoforge's own caches, where a missing or unreadable file means "not cached".
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    fs::rename(from, to).at("move a file to", to)
}

pub fn symlink(target: &Path, link: &Path) -> Result<()> {
    remove(link)?;
    create_parent(link)?;
    std::os::unix::fs::symlink(target, link).at("create", link)
}

pub fn size(path: &Path) -> Result<u64> {
    fs_extra::dir::get_size(path).map_err(io::Error::other).at("measure", path)
}

/// A file's size, inode, modified time and change time. The last cannot be set back.
pub type Stamp = (u64, u64, i64, i64, i64, i64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    let facts = fs::metadata(path).ok()?;
    Some((facts.len(), facts.ino(), facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()))
}

pub fn changed_at((.., seconds, nanoseconds): &Stamp) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::from_secs(seconds.unsigned_abs())
        + Duration::from_nanos(nanoseconds.unsigned_abs())
}

/// The entries of a folder in order of name; none if there is no such folder.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at("list", folder)?,
    };
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
    let mut paths = paths.at("list", folder)?;
    paths.sort();
    Ok(paths)
}

/// The files and symbolic links under `root`, relative to it and in order of name.
pub fn walk(root: &Path) -> Result<Vec<PathBuf>> {
    walk_where(root, |_| true)
}

/// As [`walk`], leaving out the folders that `enter` refuses.
pub fn walk_where(root: &Path, enter: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    for entry in entries.filter_entry(|entry| !entry.file_type().is_dir() || enter(entry.path())) {
        let entry = entry.map_err(cause).at("list", root)?;
        if entry.file_type().is_file() || entry.file_type().is_symlink() {
            found.extend(entry.path().strip_prefix(root).map(Path::to_path_buf));
        }
    }
    Ok(found)
}

fn cause(error: walkdir::Error) -> io::Error {
    let place = error.path().map(text_of).unwrap_or_default();
    error.into_io_error().map_or_else(
        || ErrorKind::Other.into(),
        |cause| io::Error::new(cause.kind(), format!("{place}: {cause}")),
    )
}

/// Copies a file or a link. The copy is writable and keeps its time, which `make` goes by.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    if let Ok(target) = fs::read_link(from) {
        return symlink(&target, to);
    }
    remove(to)?;
    create_parent(to)?;
    copy_to_new(from, to)
}

/// `to` is not there yet, and its folder is.
fn copy_to_new(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from).at("read", from)?;
    let facts = source.metadata().at("read", from)?;
    let mut copy = File::create_new(to).at("create", to)?;
    let mode = fs::Permissions::from_mode(facts.permissions().mode() & 0o777 | 0o200);
    (io::copy(&mut source, &mut copy).and_then(|_| copy.set_permissions(mode)))
        .and_then(|()| copy.set_modified(facts.modified()?))
        .at("write", to)
}

pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    copy_tree_where(from, to, |_, _| true)
}

/// As [`copy_tree`], leaving out what `take` refuses, which is told if it is a folder. Empty folders are kept.
pub fn copy_tree_where(from: &Path, to: &Path, take: impl Fn(&Path, bool) -> bool) -> Result<()> {
    let (entries, mut regular) = (WalkDir::new(from).into_iter(), Vec::new());
    let is_new = list(to)?.is_empty();
    for entry in
        entries.filter_entry(|entry| entry.depth() == 0 || take(entry.path(), entry.file_type().is_dir()))
    {
        let entry = entry.map_err(cause).at("list", from)?;
        let place = to.join(entry.path().strip_prefix(from).expect("under the root"));
        if entry.depth() == 0 || entry.file_type().is_dir() {
            create_folder(&place)?;
        } else if entry.file_type().is_file() && is_new {
            regular.push(entry.path().strip_prefix(from).expect("under the root").to_path_buf());
        } else if entry.file_type().is_file() || entry.file_type().is_symlink() {
            copy(entry.path(), &place)?;
        }
    }
    // Neighbours stay together, because the kernel locks a folder to add a file to it.
    let batches: Vec<_> = regular.chunks(256).collect();
    let copy_batch = |index: usize| {
        check_interrupt()?;
        batches[index].iter().try_for_each(|name| copy_to_new(&from.join(name), &to.join(name)))
    };
    spread(batches.len(), cores(), copy_batch).map(drop)
}

/// As [`copy_tree`], for an install tree: read-only files stay so, and folders keep their modes.
pub fn copy_tree_exactly(from: &Path, to: &Path) -> Result<()> {
    copy_tree(from, to)?;
    walk(from)?.iter().try_for_each(|name| copy_mode(&from.join(name), &to.join(name)))?;
    create_folders(to, &folders(from)?)
}

/// A link has no mode of its own.
pub fn copy_mode(from: &Path, to: &Path) -> Result<()> {
    if from.is_symlink() { Ok(()) } else { set_mode(to, mode(from)?) }
}

pub fn mode(path: &Path) -> Result<u32> {
    Ok(fs::symlink_metadata(path).at("read", path)?.mode() & 0o7777)
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).at("set the mode of", path)
}

/// Folders, each with its mode.
pub type Folders = BTreeMap<PathBuf, u32>;

/// The folders under `root`, relative to it. A set-group-id bit is left out, since a folder inherits
/// that from wherever it happens to be made.
pub fn folders(root: &Path) -> Result<Folders> {
    let mut found = Folders::new();
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry.map_err(cause).at("list", root)?;
        if entry.file_type().is_dir() {
            let name = entry.path().strip_prefix(root).expect("under the root");
            found.insert(name.into(), mode(entry.path())? & !0o2000);
        }
    }
    Ok(found)
}

/// Makes each folder under `root`, with its mode. Its owner may always fill and remove it.
pub fn create_folders(root: &Path, folders: &Folders) -> Result<()> {
    folders.iter().try_for_each(|(name, mode)| {
        create_folder(&root.join(name))?;
        set_mode(&root.join(name), mode | 0o700)
    })
}

/// The absolute path without links or `..`, also where its end does not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).at("resolve", path)?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = fs::canonicalize(&real).unwrap_or(real);
        }
    }
    Ok(real)
}

/// Whether `path` stays inside any folder that it is joined to.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn text_of(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}
