//! What a C build left in its folders: programs, stale objects and installed trees.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::ReadCache;
use object::read::archive::ArchiveFile;

use crate::error::{Result, failed};
use crate::store::files;
use crate::toolchain::elf::Binary;

pub(super) fn shipped_place(program: &Path) -> PathBuf {
    let name = files::name_of(program);
    Path::new(if name.ends_with(".so") || name.contains(".so.") { "lib" } else { "bin" }).join(name)
}

pub(super) fn programs_in(folder: &Path) -> Vec<PathBuf> {
    let is_own =
        |folder: &Path| !["CMakeFiles", "meson-private", ".git"].iter().any(|name| folder.ends_with(name));
    let is_program = |file: &PathBuf| {
        let facts = folder.join(file).symlink_metadata();
        facts.is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o100 != 0)
            && Binary::read(&folder.join(file)).is_some_and(|binary| !binary.is_library)
    };
    files::walk_where(folder, is_own).unwrap_or_default().into_iter().filter(is_program).collect()
}

/// A program that needs one of the project's shared libraries would be trained on the system's
/// copy, if there is one, and be shipped without it.
pub(super) fn check_whole(folder: &Path, programs: &[PathBuf]) -> Result<()> {
    let made: BTreeSet<_> = files::walk(folder)?.iter().map(|file| files::name_of(file)).collect();
    for program in programs {
        let needs = Binary::read(&folder.join(program))
            .map(|binary| binary.needed.intersection(&made).next().cloned());
        let problem = match needs {
            None => "is not a compiled program (libtool leaves a script in its place)".into(),
            Some(Some(library)) => format!("leans on the work folder for {library}"),
            Some(None) => continue,
        };
        return Err(failed!(
            "{} {problem}\nLink the project's libraries statically (`--disable-shared`, `-DBUILD_SHARED_LIBS=OFF`), \
             or give `build.install` with a run path relative to $ORIGIN.",
            program.display()
        ));
    }
    Ok(())
}

/// Objects that have a source of their name, and the static libraries that hold them. `make` would take them
/// as up to date. The object of `x.c` may be `x.o`, `x.c.o`, `x.pic.o`, or Automake's `target-x.o`.
pub fn stale_objects(tree: &Path) -> Result<Vec<PathBuf>> {
    let has_ending =
        |file: &PathBuf, endings: &[&str]| endings.iter().any(|end| file.extension() == Some(end.as_ref()));
    let (made, others): (Vec<_>, Vec<_>) =
        files::walk(tree)?.into_iter().partition(|file| has_ending(file, &["o", "lo", "a"]));
    let stem = |name: &str| name.split('.').next().unwrap_or(name).to_string();
    let stems: BTreeSet<_> = others.iter().map(|file| stem(&files::name_of(file))).collect();
    let (libraries, mut objects): (Vec<_>, Vec<_>) =
        made.into_iter().partition(|file| has_ending(file, &["a"]));
    objects.retain(|object| {
        let own = stem(&files::name_of(object));
        stems.contains(&own) || own.split_once('-').is_some_and(|(_, rest)| stems.contains(rest))
    });
    let names: BTreeSet<_> = objects.iter().map(|object| files::name_of(object).into_bytes()).collect();
    let holds_one = |library: &PathBuf| {
        let Ok(data) = File::open(tree.join(library)).map(ReadCache::new) else { return false };
        ArchiveFile::parse(&data)
            .is_ok_and(|archive| archive.members().flatten().any(|member| names.contains(member.name())))
    };
    objects.extend(libraries.into_iter().filter(holds_one));
    Ok(objects)
}

/// `DESTDIR={prefix}` puts the tree under `usr/local` or the like, which is not shipped.
pub(super) fn installed_root(prefix: &Path, named: &[String]) -> Result<PathBuf> {
    let mut root = prefix.to_path_buf();
    loop {
        let is_here = named.first().map_or(root.join("bin").exists(), |program| root.join(program).exists());
        match &files::list(&root)?[..] {
            [] => return Err(failed!("`build.install` left nothing in {{prefix}}; it has to install there")),
            [only] if !is_here && only.is_dir() && !only.ends_with("bin") => root.clone_from(only),
            _ => return Ok(root),
        }
    }
}
