//! Allocators that take `malloc`'s place at link time, built from their published crates.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::elf::{self, Binary};
pub use super::mimalloc::Heap;
use super::{CCompiler, branch_protection, mimalloc};
use crate::error::{Result, failed};
use crate::process::{Log, cores};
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

const OBJECT: &str = "allocator.o";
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

    /// `heap` is for mimalloc alone: jemalloc has no such checks to turn on.
    pub fn build(self, heap: Heap, cc: &CCompiler, bundle: Option<&Path>, store: &Store) -> Result<Built> {
        let fetched = self.fetch(bundle, store)?;
        let source = fetched.join("source").join(self.to_string());
        let key = Key::new("allocator").with(self.published().1).with(cc);
        let key = match self {
            Self::Mimalloc => mimalloc::key(key, heap, cc),
            Self::Jemalloc => key.with(&jemalloc_options(&cc.target)),
        };
        // It takes longer to build than a small subject does, so all of a user's projects share it.
        let name = format!("{self}-{}", key.clone().with(env!("CARGO_PKG_VERSION")).digest().short());
        let shared = cache_folders().next().map(|folder| folder.join(name));
        let step = store.step(&format!("build {self}"), key.clone(), |folder, log| {
            let object = folder.join(OBJECT);
            if let Some(bytes) = shared.as_deref().and_then(read_shared) {
                return files::write(&object, bytes);
            }
            match self {
                Self::Mimalloc => mimalloc::build(&source, heap, cc, &key, &object, store, log),
                Self::Jemalloc => build_jemalloc(&source, cc, &object, log),
            }?;
            // A cache that cannot be written costs only time.
            let _ = shared.as_deref().map(|shared| share(&object, shared));
            Ok(())
        })?;
        let licence = source.join(if self == Self::Mimalloc { "LICENSE" } else { "COPYING" });
        Ok(Built { object: step.folder.join(OBJECT), licence, archive: fetched.join(self.file_name()) })
    }
}

/// The cached file is the object and then its digest, so that one rename puts both in place.
fn share(object: &Path, shared: &Path) -> Result<()> {
    let (bytes, draft) = (files::read(object)?, shared.with_extension(std::process::id().to_string()));
    files::write(&draft, [&bytes, Digest::of_bytes(&bytes).to_string().as_bytes()].concat())?;
    files::rename(&draft, shared)
}

fn read_shared(shared: &Path) -> Option<Vec<u8>> {
    let mut bytes = std::fs::read(shared).ok()?;
    let seal = bytes.split_off(bytes.len().checked_sub(Digest::of_bytes(&[]).to_string().len())?);
    (seal == Digest::of_bytes(&bytes).to_string().as_bytes()).then_some(bytes)
}

fn jemalloc_options(target: &str) -> Vec<String> {
    let flags = ["-O3 -g0 -ffunction-sections -fdata-sections".into()];
    let flags = [&flags[..], &branch_protection::flags(target)].concat().join(" ");
    // It will not start on a kernel whose pages are larger than those that it was built for.
    let has_many_page_sizes = ["aarch64", "powerpc64", "loongarch"].iter().any(|cpu| target.starts_with(cpu));
    let pages = has_many_page_sizes.then_some("--with-lg-page=16");
    JEMALLOC_OPTIONS.into_iter().chain(pages).map(String::from).chain([format!("CFLAGS={flags}")]).collect()
}

fn build_jemalloc(source: &Path, cc: &CCompiler, object: &Path, log: &Log) -> Result<()> {
    let copy = object.with_file_name("build");
    files::copy_tree(source, &copy)?;
    files::copy_tree(&source.with_file_name("configure"), &copy)?;
    let run = || {
        let flags = [("CPPFLAGS", ""), ("LDFLAGS", "")];
        mimalloc::unhurried().folder(&copy).hidden_env(flags).env("CC", cc.cc.join(" "))
    };
    run().args(["sh", "configure", "--host", &cc.target]).args(jemalloc_options(&cc.target)).logged(log)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_object_is_not_taken_from_the_cache() {
        let folder = tempfile::tempdir().unwrap();
        let (object, shared) = (folder.path().join("object"), folder.path().join("shared"));
        files::write(&object, "machine code").unwrap();
        share(&object, &shared).unwrap();
        assert_eq!(read_shared(&shared).unwrap(), b"machine code");
        let whole = files::read(&shared).unwrap();
        for damaged in [&[b"M", &whole[1..]].concat(), &whole[..whole.len() - 1], &[]] {
            files::write(&shared, damaged).unwrap();
            assert_eq!(read_shared(&shared), None);
        }
    }
}
