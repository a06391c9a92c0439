//! What a compiler or a linker read, and whether that is still as it was.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::error::{Result, failed};
use crate::store::{Digest, Key, Known, Store, files};

/// The files that a tool read, and the search that led it to them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Inputs {
    pub files: BTreeSet<PathBuf>,
    /// A file that appears under one of the `names` in one of the `folders` could be taken in place of another.
    pub folders: BTreeSet<PathBuf>,
    pub names: BTreeSet<PathBuf>,
    pub uses_time: bool,
    /// Whether it may have read others.
    pub is_incomplete: bool,
}

/// What a source file's text says about the inputs of its compilation.
#[derive(Default)]
pub(super) struct Marks {
    pub uses_time: bool,
    /// The assembler reads files that no list names.
    pub assembles_files: bool,
    /// LTO would move these directives away from the functions that they name.
    pub versions_symbols: bool,
    /// The headers that it asks about, which need not exist.
    pub sought: Vec<PathBuf>,
}

/// Whether a source file or an argument names a macro for the time of the build.
pub(super) fn names_time(text: &[u8]) -> bool {
    static MACRO: LazyLock<Regex> = LazyLock::new(|| Regex::new("__(DATE|TIME|TIMESTAMP)__").expect("valid"));
    MACRO.is_match(text)
}

/// Answers about files, which are kept while they stay as they are.
#[derive(Default)]
pub struct Reader {
    digests: Known<Digest>,
    marks: Known<Arc<Marks>>,
    listings: Known<Arc<HashSet<OsString>>>,
    trees: Known<Arc<Vec<PathBuf>>>,
    /// What is outside the build does not change while it runs.
    outside: Mutex<HashMap<PathBuf, Option<Digest>>>,
}

impl Reader {
    pub fn digest(&self, file: &Path, store: &Store) -> Option<Digest> {
        const LARGE: u64 = 4 << 20;
        let read = || Digest::of_file(file).ok();
        if file.starts_with(store.path("")) {
            return self.digests.get(file, read);
        } else if let Some(known) = self.outside.lock().expect("no holder panics").get(file) {
            return known.clone();
        }
        // A compiler's own files take longer to read than a small build takes.
        let digest = match crate::store::settled_stamp(file).filter(|stamp| stamp.0 > LARGE) {
            Some(stamp) => {
                let step =
                    store.quiet_step(Key::new("digest").with(file).with(&stamp), |_| Digest::of_file(file));
                step.ok().map(|step| step.facts)
            }
            None => file.is_file().then(read).flatten(),
        };
        self.outside.lock().expect("no holder panics").insert(file.into(), digest.clone());
        digest
    }

    /// The files under a folder that does not change.
    pub(super) fn files_under(&self, folder: &Path) -> Result<Arc<Vec<PathBuf>>> {
        let walk =
            || Some(Arc::new(files::walk(folder).ok()?.iter().map(|name| folder.join(name)).collect()));
        self.trees.get(folder, walk).ok_or_else(|| failed!("could not list {}", folder.display()))
    }

    /// A build may write outside its folder too, so each starts afresh.
    pub fn look_again(&self) {
        self.outside.lock().expect("no holder panics").clear();
    }

    pub(super) fn marks(&self, file: &Path) -> Arc<Marks> {
        static MARK: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?-u)(\.incbin\b|\.include\s+\\?")|(\.symver\b)|__has_(?:include|embed)\w*\s*\(\s*[<"]([^>"\n]+)"#;
            Regex::new(pattern).expect("valid")
        });
        let read = || {
            let text = std::fs::read(file).ok()?;
            let mut marks = Marks { uses_time: names_time(&text), ..Marks::default() };
            for found in MARK.captures_iter(&text) {
                marks.assembles_files |= found.get(1).is_some();
                marks.versions_symbols |= found.get(2).is_some();
                marks.sought.extend(
                    found.get(3).map(|name| String::from_utf8_lossy(name.as_bytes()).as_ref().into()),
                );
            }
            Some(Arc::new(marks))
        };
        self.marks.get(file, read).unwrap_or_default()
    }

    /// `key`, with the present contents of the files and the present outcome of the search.
    pub(super) fn state(&self, key: Key, inputs: &Inputs, store: &Store) -> Key {
        let contents: Vec<_> = inputs.files.iter().map(|file| (file, self.digest(file, store))).collect();
        key.with(&contents).with(&self.found(inputs))
    }

    pub(super) fn found(&self, inputs: &Inputs) -> Vec<PathBuf> {
        let starts: Vec<_> =
            inputs.names.iter().filter_map(|name| Some((name.iter().next()?, name))).collect();
        let mut found = Vec::new();
        for folder in &inputs.folders {
            let list =
                || Some(Arc::new(folder.read_dir().ok()?.flatten().map(|entry| entry.file_name()).collect()));
            let Some(entries) = self.listings.get(folder, list) else { continue };
            let may_be = starts.iter().filter(|(start, _)| entries.contains(*start) || *start == "..");
            found.extend(may_be.map(|(_, name)| folder.join(name)).filter(|path| path.is_file()));
        }
        found
    }
}

/// The right-hand side of the first rule in a Makefile that a compiler or a linker wrote.
pub fn prerequisites(rules: &str) -> Vec<String> {
    let joined = rules.replace("\\\n", " \0");
    let list = joined.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, list)| list);
    let words = list.replace("\\ ", "\u{e000}").replace("\\#", "#").replace("$$", "$");
    let words = words.split([' ', '\0']).filter(|word| !word.is_empty());
    words.map(|word| word.replace('\u{e000}', " ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_read_over_several_lines_and_without_its_escapes() {
        let rules = "a\\ b.o: a\\ b.c \\\n /usr/x\\#1.h  $$y.h\n\nx.h:\n";
        assert_eq!(prerequisites(rules), ["a b.c", "/usr/x#1.h", "$y.h"]);
    }
}
