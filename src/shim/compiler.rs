//! A C compiler that a build calls: what it is made of, and where it looks for files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::inputs::Reader;
use crate::error::{Result, survivable};
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::elf::loaded_libraries;
use crate::toolchain::{CCompiler, Family};

pub struct Compiler {
    pub cc: CCompiler,
    /// Over its programs, and the flags that a wrapper or a specification file gives them.
    pub identity: Digest,
    pub(super) include_folders: Vec<PathBuf>,
    pub library_folders: Vec<PathBuf>,
    /// What gcc's linker plugin runs to make machine code.
    pub(super) lto_wrapper: String,
}

/// The compilers that have been asked about themselves in this command.
#[derive(Default)]
pub struct Compilers(Mutex<HashMap<Vec<String>, Option<Arc<Compiler>>>>);

impl Compilers {
    /// None if it is neither gcc nor clang.
    pub fn get(&self, words: &[String], reader: &Reader, store: &Store) -> Result<Option<Arc<Compiler>>> {
        let mut known = self.0.lock().expect("no holder panics");
        if !known.contains_key(words) {
            let examined = CCompiler::probe(words, None)?.ok().map(|cc| examine(cc, reader, store));
            known.insert(words.into(), examined.transpose()?.map(Arc::new));
        }
        Ok(known[words].clone())
    }
}

fn examine(cc: CCompiler, reader: &Reader, store: &Store) -> Result<Compiler> {
    let cmd = || cc.cmd().folder("/").hidden_env([("LC_ALL", "C")]).without_env("MAKEFLAGS");
    let verbose = |language| cmd().args(["-v", "-E", "-x", language, "/dev/null"]).read_errors();
    let account =
        survivable(verbose("c"))?.unwrap_or_default() + &survivable(verbose("c++"))?.unwrap_or_default();
    let is_folder = |line: &&str| line.starts_with(" /") && Path::new(line.trim()).is_dir();
    let absent = account
        .lines()
        .filter_map(|line| line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"'));
    let include_folders = account.lines().filter(is_folder).map(str::trim).chain(absent).map(PathBuf::from);

    let search = survivable(cmd().arg("-print-search-dirs").read())?.unwrap_or_default();
    let folders = |start: &str| -> Vec<PathBuf> {
        let list = search.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_default();
        std::env::split_paths(list.trim_start_matches('=')).collect()
    };
    let find = |name: &str| {
        let own =
            folders("programs: ").into_iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        own.or_else(|| which::which(name).ok())
    };
    let is_program = |word: &&str| word.starts_with('/') && Path::new(word).is_file();
    let started = account.lines().filter_map(|line| Some(line.split_whitespace().next()?.trim_matches('"')));
    let mut parts: Vec<_> =
        cc.cc.iter().map(String::as_str).chain(started).filter(is_program).map(PathBuf::from).collect();
    if cc.family == Family::Clang {
        parts.extend(
            parts.last().map(|clang| loaded_libraries(clang)).into_iter().flat_map(|all| all.into_values()),
        );
    }
    parts.extend(["as", "ld", "ld.gold", "ld.lld", "ld.mold", "lto1"].into_iter().filter_map(find));
    let digests: Vec<_> = parts.iter().map(|part| reader.digest(part, store)).collect();
    Ok(Compiler {
        identity: store.digest(Key::new("compiler").with(&cc).with(&account).with(&digests)),
        include_folders: include_folders.collect(),
        library_folders: folders("libraries: "),
        lto_wrapper: find("lto-wrapper").map(files::text_of).unwrap_or_default(),
        cc,
    })
}

impl Compiler {
    /// Whether its profiles and its objects for LTO are those of `other`.
    pub fn is_like(&self, other: &CCompiler) -> bool {
        (self.cc.family, self.cc.major, &self.cc.target) == (other.family, other.major, &other.target)
    }
}
