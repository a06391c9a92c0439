//! Allocators that take `malloc`'s place at link time, built from their published crates.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::CCompiler;
use super::elf::{self, Binary};
use crate::error::{Result, failed};
use crate::process::{Cmd, Log, cores};
use crate::source::crate_file;
use crate::store::{Digest, Key, Store, archive, cache_folders, files};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Allocator {
    Mimalloc,
    Jemalloc,
}

impl fmt::Display for Allocator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// An allocator, ready to link.
#[derive(Clone, Debug)]
pub struct Built {
    pub object: PathBuf,
    /// The notice that must be shipped with it.
    pub licence: PathBuf,
    /// The crate that it was built from, which a bundle carries.
    pub archive: PathBuf,
}

const MIMALLOC_GLUE: &str = include_str!("mimalloc.c");
const JEMALLOC_OPTIONS: [&str; 5] =
    ["--disable-cxx", "--disable-stats", "--disable-fill", "--disable-doc", "--with-version=5.4.0-0-g0"];

impl Allocator {
    /// Its crate, and that archive's SHA-256.
    fn published(self) -> (&'static str, &'static str) {
        match self {
            Self::Mimalloc => {
                ("libmimalloc-sys@3.7.3", "0c332fe7553efa50a4235f786c4d1c4f84c7d22ad125e0d5eeaaaf2bea28bbd2")
            }
            Self::Jemalloc => (
                "tikv-jemalloc-sys@0.8.0",
                "0252802f9e9ec5523cf1d5c0c961757c30782f53f96f5828c874690ec93f1a05",
            ),
        }
    }

    /// The name of its crate's archive in a bundle.
    pub fn file_name(self) -> String {
        format!("{self}.crate")
    }

    /// Keeps its crate, from a bundle's `folder` if the right one is there and else from the registry.
    fn fetch(self, folder: Option<&Path>, store: &Store) -> Result<PathBuf> {
        let (name, sum) = self.published();
        let is_right = |file: &PathBuf| Digest::of_file(file).is_ok_and(|found| found.to_string() == sum);
        let step =
            store.step(&format!("fetch {name}"), Key::new("allocator source").with(sum), |kept, _| {
                let carried = folder.map(|folder| folder.join(self.file_name())).filter(is_right);
                let file = carried.map_or_else(|| crate_file(name), Ok)?;
                if !is_right(&file) {
                    return Err(failed!("{} is not the published {name}", file.display()));
                }
                files::copy(&file, &kept.join(self.file_name()))?;
                archive::unpack(&file, &kept.join("unpacked"), archive::SOURCE_LIMIT)?;
                files::list(&kept.join("unpacked"))?
                    .iter()
                    .try_for_each(|root| files::rename(root, &kept.join("source")))
            })?;
        Ok(step.folder)
    }

    /// Builds it at a low priority, so that it mostly uses cores which the subject's build leaves idle.
    /// At the lowest, it would starve on a busy machine.
    pub fn build(self, cc: &CCompiler, bundle: Option<&Path>, store: &Store) -> Result<Built> {
        let fetched = self.fetch(bundle, store)?;
        let source = fetched.join("source").join(self.to_string());
        let key = Key::new("allocator")
            .with(self.published().1)
            .with(cc)
            .with(MIMALLOC_GLUE)
            .with(&JEMALLOC_OPTIONS);
        // It takes longer to build than a small subject does, so all of a user's projects share it.
        let name = format!("{self}-{}.o", key.clone().with(env!("CARGO_PKG_VERSION")).digest().short());
        let shared = cache_folders().next().map(|folder| folder.join(name));
        let step = store.step(&format!("build {self}"), key, |folder, log| {
            let object = folder.join("allocator.o");
            if shared.as_ref().is_some_and(|shared| {
                elf::has_section(shared, ".symtab") && files::copy(shared, &object).is_ok()
            }) {
                return Ok(());
            }
            match self {
                Self::Mimalloc => build_mimalloc(&source, cc, &object, log),
                Self::Jemalloc => build_jemalloc(&source, cc, &object, log),
            }?;
            // A cache that cannot be written costs only time.
            let _ = shared.as_ref().map(|shared| {
                let draft = shared.with_extension(std::process::id().to_string());
                files::copy(&object, &draft).and_then(|()| files::rename(&draft, shared))
            });
            Ok(())
        })?;
        let licence = source.join(if self == Self::Mimalloc { "LICENSE" } else { "COPYING" });
        Ok(Built {
            object: step.folder.join("allocator.o"),
            licence,
            archive: fetched.join(self.file_name()),
        })
    }
}

fn unhurried() -> Cmd {
    Cmd::new("nice").args(["-n", "7"])
}

fn build_mimalloc(source: &Path, cc: &CCompiler, object: &Path, log: &Log) -> Result<()> {
    let glue = object.with_file_name("mimalloc.c");
    files::write(&glue, MIMALLOC_GLUE)?;
    let compile = unhurried().args(&cc.cc).args([
        "-c",
        "-O3",
        "-w",
        "-fPIE",
        "-fno-builtin-malloc",
        "-fvisibility=hidden",
    ]);
    let compile =
        compile.args(["-ffunction-sections", "-fdata-sections", "-Iinclude", "-Isrc"]).folder(source);
    compile
        .path_arg("-ffile-prefix-map=", format!("{}=mimalloc.c", glue.display()))
        .arg(&glue)
        .arg("-o")
        .arg(object)
        .logged(log)
}

fn build_jemalloc(source: &Path, cc: &CCompiler, object: &Path, log: &Log) -> Result<()> {
    let copy = object.with_file_name("build");
    files::copy_tree(source, &copy)?;
    files::copy_tree(&source.with_file_name("configure"), &copy)?;
    let run = || {
        let flags =
            [("CFLAGS", "-O3 -g0 -ffunction-sections -fdata-sections"), ("CPPFLAGS", ""), ("LDFLAGS", "")];
        unhurried().folder(&copy).hidden_env(flags).env("CC", cc.cc.join(" "))
    };
    run().args(["sh", "configure", "--host", &cc.target]).args(JEMALLOC_OPTIONS).logged(log)?;
    run()
        .args(["make", &format!("-j{}", cores()), "EXTRA_CFLAGS=-g0", "lib/libjemalloc_pic.a"])
        .logged(log)?;
    let whole = ["-r", "-nostdlib", "-Wl,--whole-archive", "lib/libjemalloc_pic.a", "-o"];
    run().args(&cc.cc).args(whole).arg(object).logged(log)?;
    files::remove(&copy)
}

/// Why the allocator of this unstripped binary is better left alone, if it is.
pub fn obstacle(path: &Path, binary: &Binary) -> Option<String> {
    let sanitizers = ["__asan_", "__msan_", "__tsan_", "__hwasan_", "__lsan_"];
    let allocators = ["mi_malloc", "_rjem_", "je_malloc", "mallocx", "tc_malloc", "sn_rust_", "rpmalloc"];
    let starts = |name: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if binary.is_library {
        return Some("a library has to use the allocator of the program that loads it".into());
    }
    let sign = elf::find_symbol(path, |name, is_defined| {
        starts(name, &sanitizers)
            || starts(name, &allocators)
            || (name == "malloc" && is_defined && !binary.is_static)
    });
    Some(match sign.or(binary.needed.iter().find(|library| library.contains("malloc")).cloned())? {
        name if starts(&name, &sanitizers) => "a sanitized build needs the sanitizer's allocator".into(),
        name => format!("the program has an allocator of its own (`{name}`)"),
    })
}
