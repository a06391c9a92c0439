//! The inherited variables that a C project's build could read.
//!
//! No build system says which it read, and any script or generator in the source may run. So each name
//! that could be a variable's counts: one too many costs a build, and one too few ships a stale program.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::error::Result;
use crate::process::{check_interrupt, cores, spread};
use crate::recipe::Build;
use crate::source::is_source_folder;
use crate::store::files;

/// Variables that differ from one shell or login to the next and shape no program, or that the build gets values of its own for.
const PASSING: &str = "PWD|OLDPWD|SHLVL|TERM|TERM_(PROGRAM.*|SESSION_ID)|COLUMNS|LINES|DISPLAY|WINDOWID|TMUX(_PANE)?\
    |SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|XDG_SESSION_.*|DBUS_SESSION_BUS_ADDRESS\
    |PATH|LD_LIBRARY_PATH|TMPDIR|MAKEFLAGS|MFLAGS|MAKELEVEL|DESTDIR";
/// Files that people read, and those of CI services, which name variables that change with every job.
const UNBUILT: &str = concat!(
    r"\.(md|markdown|rst|adoc|html|texi|pod|[1-9])$|(^|/)(README|NEWS|INSTALL|CHANGES|Change[Ll]og)(\.txt)?$",
    r"|(^|/)(\.(github|gitlab|circleci|buildkite|travis|cirrus)|Jenkinsfile|azure-pipelines|\.?ci/.*\.ya?ml$)",
);
/// How much of one file is searched.
const MOST_READ: u64 = 4 << 20;

/// Those that the files under `source`, or the recipe's commands, may refer to.
pub(super) fn named(source: &Path, build: &Build) -> Result<BTreeSet<String>> {
    let commands = [&build.command, &build.install].into_iter().flatten().flat_map(|line| line.words());
    let words: Vec<_> = commands.chain(&build.args).chain(&build.configure).collect();
    let mut names: BTreeSet<_> = words.iter().flat_map(|word| names_in(word.as_bytes(), true)).collect();
    names.extend(words.iter().filter_map(|word| names_of(&source.join(word), true)).flatten());

    let unbuilt = Regex::new(UNBUILT).expect("valid");
    let mut found = files::walk_where(source, is_source_folder)?;
    found.retain(|file| !unbuilt.is_match(file.as_os_str().as_encoded_bytes()));
    let batches: Vec<_> = found.chunks(256).collect();
    let each = spread(batches.len(), cores(), |index| {
        check_interrupt()?;
        Ok(batches[index]
            .iter()
            .flat_map(|file| names_of(&source.join(file), false))
            .flatten()
            .collect::<BTreeSet<_>>())
    })?;
    names.extend(each.into_iter().flatten());
    Ok(names)
}

/// None for what is not a text file. `is_named` if a command of the recipe names it.
fn names_of(file: &Path, is_named: bool) -> Option<BTreeSet<String>> {
    let mut text = Vec::new();
    File::open(Some(file).filter(|file| file.is_file())?)
        .ok()?
        .take(MOST_READ)
        .read_to_end(&mut text)
        .ok()?;
    let name = files::name_of(file).to_lowercase();
    let is_script = is_named
        || text.starts_with(b"#!")
        || ["makefile", "gnumakefile", "configure"].iter().any(|start| name.starts_with(start))
        || [".mk", ".mak", ".make", ".sh"].iter().any(|end| name.ends_with(end));
    (!text.iter().take(1024).any(|byte| *byte == 0)).then(|| names_in(&text, is_script))
}

/// In a Makefile or a script, `$name` counts in small letters too.
fn names_in(text: &[u8], is_script: bool) -> BTreeSet<String> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?:\$[({]?|ifn?def[ \t]+)([A-Za-z]\w*)",
            r"\$[({]?([A-Z][A-Z0-9_]*)\b",
            // `getenv("X")`, `environ.get('X')`, `$ENV{X}`, `process.env.X`, and their like.
            r#"(?i:env(?:iron)?(?:\.get|\.fetch|::var)?)(?:\s*[(\[{]\s*["']?|\.|\s+["'])([A-Za-z]\w*)"#,
            r#"["']([A-Z][A-Z0-9_]*)["']"#,
        ]
        .map(|pattern| Regex::new(&format!("(?-u){pattern}")).expect("valid"))
    });
    static IS_PASSING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("^({PASSING})$")).expect("valid"));
    let [any_case, capitals, lookup, quoted] = &*PATTERNS;
    // A look-up is often in a helper, whose callers give the names.
    let looks_up = lookup.is_match(text).then_some([lookup, quoted]);
    let patterns =
        [if is_script { any_case } else { capitals }].into_iter().chain(looks_up.into_iter().flatten());
    let found = patterns.flat_map(|pattern| pattern.captures_iter(text));
    let names = found.map(|found| String::from_utf8_lossy(&found[1]).into_owned());
    names.filter(|name| !IS_PASSING.is_match(name.as_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_read_a_variable_is_found() {
        for text in [
            "os.environ['EDITION']",
            "os.environ.get(\"EDITION\", 1)",
            "def option(name): return os.getenv(name)\noption('EDITION')",
            "getenv (\"EDITION\")",
            "$ENV{EDITION}",
            "if(DEFINED ENV{EDITION})",
            "ENV.fetch('EDITION')",
            "ENVIRON[\"EDITION\"]",
            "process.env.EDITION",
            "$::env(EDITION)",
            "run_command('sh', '-c', 'echo ${EDITION}')",
        ] {
            assert!(names_in(text.as_bytes(), false).contains("EDITION"), "{text}");
        }
        assert!(names_in(b"ifdef edition", true).contains("edition"));
        assert!(
            names_in(b"#ifdef EDITION\nputs(\"EDITOR costs $few in $PWD\"); puts(\"EDITOR\");", false)
                .is_empty()
        );
    }
}
