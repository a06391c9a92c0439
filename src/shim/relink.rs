//! Linking a final build's machine code again with factors, with no compiling and no LTO.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::arguments::{fit_on_a_line, named_paths};
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log, Need};
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::bolt::{Bolt, Outcome};
use crate::toolchain::elf::{Binary, Detail};

/// Within a link's step: its inputs, each at its place in the build's folder.
pub(super) const INPUTS: &str = "inputs";
/// Within a link's step: a Rust program's bitcode after LTO.
pub(super) const BITCODE: &str = "program.bc";

/// About how much memory BOLT takes for each byte of its input.
const BOLT_MEMORY: u64 = 60;

/// A link that a build made.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Link {
    /// Over all that it read.
    pub state: Digest,
    pub output: PathBuf,
    /// Of the file that it made, and of that file's machine code.
    pub product: Digest,
    pub(super) code: Option<Digest>,
    /// Of each object from inside the build that it was given.
    pub(super) objects: Vec<Digest>,
    /// The shared libraries that its product needs.
    pub(super) libraries: Vec<PathBuf>,
    /// The functions that took counts in the linker.
    pub applied: Vec<String>,
    pub folder: PathBuf,
    pub(super) root: PathBuf,
    pub(super) driver: Vec<String>,
    /// Without the output.
    pub args: Vec<String>,
    /// The PATH that it ran with.
    pub(super) path: String,
    /// Such as a map of the program.
    pub(super) further_outputs: Vec<PathBuf>,
    pub(super) is_repeatable: bool,
}

/// How a link is to differ from the first. It is part of the new link's key, with the contents of each
/// file that it names.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LinkEdit {
    /// Linked first, so that their symbols win and the libraries after them can serve them.
    pub first: Vec<PathBuf>,
    pub flags: Vec<String>,
    /// For a library's name, the words that link it statically.
    pub static_libraries: BTreeMap<String, Vec<String>>,
    /// Takes the place of the object that rustc made.
    pub object: Option<PathBuf>,
    /// Whether it keeps its symbols, whatever the project does with them.
    pub with_symbols: bool,
    pub reorder: Option<Reorder>,
}

/// BOLT's rewrite of what was linked.
#[derive(Clone, Debug, Serialize)]
pub struct Reorder {
    pub bolt: Bolt,
    pub profile: PathBuf,
    /// The share of its counts that must apply.
    pub least: f64,
}

/// BOLT applied this share of its counts, where it had to apply that one.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct TooFewCounts(f64, f64);

impl fmt::Display for TooFewCounts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "BOLT applied {:.1}% of its own counts, and must apply {:.1}%",
            self.0 * 100.0,
            self.1 * 100.0
        )
    }
}

/// What installing may do to a program, which a quick link does itself.
#[derive(Clone, Debug, Serialize)]
pub struct Finishing {
    detail: Detail,
    /// None to leave the run path as the link has it.
    runpath: Option<Vec<String>>,
}

impl Finishing {
    /// As `program` is. If it `is_installed`, its run path may not be the one that it was linked with.
    pub fn of(program: &Path, is_installed: bool) -> Self {
        let binary = Binary::read(program).unwrap_or_default();
        Self { detail: binary.detail, runpath: is_installed.then(|| Vec::from_iter(binary.runpath)) }
    }
}

/// The key of the step that holds what a call made in this `state`.
pub(super) fn key_of(state: &Digest) -> Key {
    Key::new("outcome").with(state)
}

/// Makes a link keep a shared library even if nothing uses it.
pub(super) fn always_needed(library: &Path) -> String {
    format!("-Wl,--push-state,--no-as-needed,{},--pop-state", library.display())
}

fn is_rustc_object(word: &str) -> bool {
    word.ends_with(".rcgu.o")
}

impl Link {
    /// The folder in which the store has it, unless it cannot be repeated.
    pub fn kept(&self, store: &Store) -> Option<PathBuf> {
        let step = store.finished::<serde::de::IgnoredAny>(key_of(&self.state))?;
        self.is_repeatable.then_some(step.folder)
    }

    pub fn has_word(&self, wanted: &str) -> bool {
        self.args.iter().any(|word| word == wanted)
    }

    pub fn is_by_lld_or_mold(&self) -> bool {
        self.has_word("-fuse-ld=lld") || self.has_word("-fuse-ld=mold")
    }

    /// The program's bitcode after rustc's LTO, if that made it one object.
    pub fn bitcode(&self, store: &Store) -> Option<PathBuf> {
        let is_whole = self.args.iter().filter(|word| is_rustc_object(word)).count() == 1;
        Some(self.kept(store)?.join(BITCODE)).filter(|bitcode| is_whole && bitcode.is_file())
    }

    /// Where `path` is in a `copy` of the build's folder.
    pub(super) fn mirrored(&self, path: &Path, copy: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or(path.into(), |inside| copy.join(inside))
    }

    /// The file that the link makes with `edit`. Its further outputs are beside it, by their number.
    pub fn repeat(
        &self,
        edit: &LinkEdit,
        finishing: &Finishing,
        store: &Store,
    ) -> Result<Result<PathBuf, TooFewCounts>> {
        let named =
            named_paths(&edit.flags, &self.folder).chain(edit.first.clone()).chain(edit.object.clone());
        let named = named.chain(edit.reorder.as_ref().map(|reorder| reorder.profile.clone()));
        let contents: Vec<_> = named.map(|file| Digest::of_file(&file).ok()).collect();
        let libraries = edit.static_libraries.values().flatten().filter(|word| !word.starts_with('-'));
        let key = libraries.fold(Key::new("relink"), |key, library| key.with_stamp(library.as_ref()));
        let key = key.with(&self.state).with(edit).with(&contents).with(finishing);
        let name = files::name_of(&self.output);
        let step = store.quiet_step(key.clone(), |folder| {
            let log = store.log(&format!("link {name} again {}", &store.digest(key).short()[..6]))?;
            let product = folder.join("product").join(&name);
            files::create_parent(&product)?;
            let Some(Reorder { bolt, profile, least }) = &edit.reorder else {
                return self.run(edit, finishing, &product, store, &log).map(Ok);
            };
            // The link that BOLT instrumented is the one that it rewrites.
            let Ok(linked) = self.repeat(&LinkEdit { reorder: None, ..edit.clone() }, finishing, store)?
            else {
                unreachable!("only BOLT takes counts")
            };
            files::copy_tree(&linked.with_file_name(""), &product.with_file_name(""))?;
            let _share = Need::Large(files::size(&linked)? * BOLT_MEMORY).wait();
            Ok(match bolt.optimize(&linked, &product, profile, *least, finishing.detail, &log)? {
                Outcome::Rewritten => Ok(()),
                Outcome::TooLittleApplied(share) => Err(TooFewCounts(share, *least)),
            })
        })?;
        Ok(step.facts.map(|()| step.folder.join("product").join(name)))
    }

    /// Links in a copy of the inputs, so that any number of links can run at once.
    fn run(
        &self,
        edit: &LinkEdit,
        finishing: &Finishing,
        product: &Path,
        store: &Store,
        log: &Log,
    ) -> Result<()> {
        let name = files::name_of(&self.output);
        let kept = self.kept(store).ok_or_else(|| failed!("pgoforge did not see {name} being linked"))?;
        let scratch =
            tempfile::tempdir_in(store.path("scratch")).at("create a folder in", store.path("scratch"))?;
        let (copy, _share) = (scratch.path().join("build"), Need::Core.wait());
        files::copy_tree(&kept.join(INPUTS), &copy)?;
        let folder = self.mirrored(&self.folder, &copy);
        let further: Vec<_> = self.further_outputs.iter().map(|file| self.mirrored(file, &copy)).collect();
        files::create_folder(&folder)?;
        further.iter().try_for_each(|file| files::create_parent(file))?;

        let strip = match finishing.detail {
            Detail::Stripped if !edit.with_symbols => Some("-Wl,--strip-all"),
            // GNU ld cannot both strip and keep the relocations that BOLT needs.
            Detail::Symbols if !edit.with_symbols || self.has_word("-fuse-ld=lld") => {
                Some("-Wl,--strip-debug")
            }
            _ => None,
        };
        let mut args: Vec<_> = edit.first.iter().map(files::text_of).collect();
        for word in rewritten(&self.args, (&self.root, &copy), finishing.runpath.is_some()) {
            let is_kept =
                |name: &String| word.contains("--no-as-needed,") && word.contains(&format!("/lib{name}.so"));
            match (&edit.object, word.strip_prefix("-l").and_then(|name| edit.static_libraries.get(name))) {
                (Some(object), _) if is_rustc_object(&word) => args.push(files::text_of(object)),
                (_, Some(words)) => args.extend(words.iter().cloned()),
                _ if edit.static_libraries.keys().any(is_kept) => {}
                _ => args.push(word),
            }
        }
        let runpath =
            finishing.runpath.iter().flatten().flat_map(|path| ["-Xlinker", "-rpath", "-Xlinker", path]);
        args.extend(strip.into_iter().chain(runpath).map(String::from).chain(edit.flags.iter().cloned()));
        // GNU ld also reads the libraries that the project's own libraries need.
        let shared = files::walk(&copy)?.into_iter().filter(|file| files::name_of(file).contains(".so"));
        args.extend(
            shared.map(|file| format!("-Wl,-rpath-link,{}", copy.join(file).with_file_name("").display())),
        );

        let cmd =
            Cmd::from_words(&self.driver).args(fit_on_a_line(&args, &scratch.path().join("arguments"))?);
        let cmd = cmd.arg("-o").arg(product).folder(folder).hidden_env([("PATH", &self.path)]);
        cmd.hidden_env([("CCACHE_DISABLE", "1")]).makes(product, Some(log))?;
        further
            .iter()
            .enumerate()
            .try_for_each(|(number, file)| files::copy(file, &product.with_file_name(number.to_string())))
    }
}

/// `args` without stripping, and with the build's folder moved. Run paths stay as they are, or are dropped.
fn rewritten(args: &[String], (from, to): (&Path, &Path), drops_runpaths: bool) -> Vec<String> {
    let (from, to) = (files::text_of(from), files::text_of(to));
    let mut is_runpath_next = false;
    let mut for_linker = |flag: &str| {
        let is_value = std::mem::replace(&mut is_runpath_next, matches!(flag, "-rpath" | "--rpath" | "-R"));
        if is_value || is_runpath_next || flag.starts_with("-rpath=") || flag.starts_with("--rpath=") {
            return (!drops_runpaths).then(|| flag.to_string());
        }
        (!["-s", "-S", "--strip-all", "--strip-debug"].contains(&flag)).then(|| flag.replace(&from, &to))
    };
    let (mut args, mut words) = (args.iter(), Vec::new());
    while let Some(arg) = args.next() {
        if let Some(flags) = arg.strip_prefix("-Wl,") {
            let flags: Vec<_> = flags.split(',').filter_map(&mut for_linker).collect();
            words.extend((!flags.is_empty()).then(|| format!("-Wl,{}", flags.join(","))));
        } else if arg == "-Xlinker" {
            words.extend(
                args.next()
                    .and_then(|flag| for_linker(flag))
                    .into_iter()
                    .flat_map(|flag| [arg.clone(), flag]),
            );
        } else if arg != "-s" {
            words.push(arg.replace(&from, &to));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_move_and_run_paths_stay_or_go_however_they_are_spelled() {
        let args = "-s /a/x.o -Wl,-O1,--strip-debug -Wl,-rpath -Wl,/a -Wl,-rpath,/a/b,-z,now -Xlinker -rpath=/a -L/a";
        let args: Vec<_> = args.split(' ').map(String::from).collect();
        let moved = |drops| rewritten(&args, ("/a".as_ref(), "/c".as_ref()), drops).join(" ");
        assert_eq!(moved(true), "/c/x.o -Wl,-O1 -Wl,-z,now -L/c");
        assert_eq!(
            moved(false),
            "/c/x.o -Wl,-O1 -Wl,-rpath -Wl,/a -Wl,-rpath,/a/b,-z,now -Xlinker -rpath=/a -L/c"
        );
    }
}
