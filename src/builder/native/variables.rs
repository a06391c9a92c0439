//! The inherited variables that a C project's own build files could read.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::error::Result;
use crate::recipe::Build;
use crate::source::{Reads, is_source_folder};
use crate::store::files;

/// These differ from one shell to the next and shape no program, or the build gets values of its own for them.
const PASSING: [&str; 12] = [
    "PWD",
    "OLDPWD",
    "SHLVL",
    "TERM",
    "COLUMNS",
    "PATH",
    "LD_LIBRARY_PATH",
    "TMPDIR",
    "MAKEFLAGS",
    "MFLAGS",
    "MAKELEVEL",
    "DESTDIR",
];

/// Those that the build files under `source`, or the recipe's commands, refer to.
pub(super) fn named(source: &Path, build: &Build) -> Result<Reads> {
    static USE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(?:\$[({]?|ENV\{|ifn?def\s+)([A-Z][A-Z0-9_]*)\b").expect("valid"));
    let mut reads = Reads::default();
    let mut scan = |text: &[u8]| {
        let names = USE.captures_iter(text).map(|found| String::from_utf8_lossy(&found[1]).into_owned());
        reads.variables.extend(names.filter(|name| !PASSING.contains(&name.as_str())));
    };
    let commands = [&build.command, &build.install].into_iter().flatten().flat_map(|line| line.words());
    commands.clone().chain(&build.args).for_each(|word| scan(word.as_bytes()));
    let is_build_file = |file: &Path| {
        let name = files::name_of(file).to_lowercase();
        let end = name.rsplit_once('.').map_or("", |(_, end)| end);
        ["makefile", "gnumakefile", "cmakelists", "configure"].iter().any(|start| name.starts_with(start))
            || ["mk", "mak", "make", "cmake", "sh"].contains(&end)
    };
    let scripts = commands.map(|word| source.join(word)).filter(|script| script.starts_with(source));
    let others = files::walk_where(source, is_source_folder)?.into_iter().filter(|file| is_build_file(file));
    scripts.chain(others.map(|file| source.join(file))).flat_map(std::fs::read).for_each(|text| scan(&text));
    Ok(reads)
}
