//! What a C build left in its folders: programs and installed trees.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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
