//! The one place where every variant is built.
//!
//! Compilers know a function's counts by paths, so all variants are built at the same one. The
//! folder is gone once a build is done, and a variant that still leans on it fails its workloads.

use std::collections::HashSet;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Builder, Made, Variant, in_build};
use crate::error::{At, Error, Result, failed};
use crate::process::{Cmd, Log};
use crate::recipe::{Build, CommandLine, Places};
use crate::shim::evidence::llvm_fingerprint;
use crate::shim::orders::{Orders, UNOPTIMIZED, holds_lto_code};
use crate::source::Snapshot;
use crate::store::{Digest, Key, Step, Store, files};
use crate::toolchain::Request;
use crate::toolchain::elf::Binary;

pub struct Site<'a> {
    /// Its folder in the store. Only a build that runs beside the others has another than `build`.
    pub name: &'static str,
    pub store: &'a Store,
    pub snapshot: &'a Snapshot,
    /// False for what the user's folders hold besides source.
    pub is_source: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// A variant, with what its build left behind.
#[derive(Clone, Debug)]
pub struct Built {
    pub variant: Variant,
    pub(super) step: Step<Facts>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Facts {
    made: Made,
    digest: Digest,
    unoptimized: bool,
}

impl<'a> Site<'a> {
    pub fn root(&self) -> PathBuf {
        self.store.path(self.name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Completes a shim's orders with the places in this site.
    pub(super) fn direct(&self, orders: Orders, request: &Request<'_>) -> Orders {
        let kept = |name| request.is_final().then(|| self.path(name));
        Orders { root: self.root(), evidence: kept("evidence"), links: kept("links"), ..orders }
    }

    /// Builds the generic variant or the one that `request` describes, unless the store has it.
    /// Static libraries are taken from `generic`, as others could not link the LTO ones.
    pub fn build(
        &self,
        name: &str,
        builder: &dyn Builder,
        request: Option<&Request<'_>>,
        generic: Option<&Variant>,
    ) -> Result<Built> {
        let key = Key::new("build").with(&builder.project().settings).with(&self.snapshot.identity);
        let key = key.with(&request.map(|request| request.toolchain)).with(&builder.describe(request, self)?);
        let step = self.store.step(&format!("build {name}"), key, |folder, log| {
            files::empty_folder(&self.root())?;
            ["tmp", "evidence", "links"]
                .iter()
                .try_for_each(|name| files::create_folder(&self.path(name)))?;
            let tree = folder.join("tree");
            let made = builder.build(request, self, &tree, log).map_err(|error| match error {
                Error::Usage(_) => error,
                _ => error.during(format!("the {name} build failed")),
            })?;
            made.reads.iter().try_for_each(|reads| self.snapshot.learn(reads))?;
            self.check_portable(&tree)?;
            generic.iter().try_for_each(|generic| restore_static_libraries(&tree, generic))?;
            let unoptimized = self.path("evidence").join(UNOPTIMIZED).exists();
            if request.is_some_and(Request::is_final) {
                self.gather_evidence(log, &folder.join("applied"))?;
                files::rename(&self.root(), &folder.join("build"))?;
            } else {
                self.keep_notes(&folder.join("notes"))?;
                files::remove(&self.root())?;
            }
            Ok(Facts { made, digest: Digest::of_tree(&tree)?, unoptimized })
        })?;
        let (programs, digest) = (step.facts.made.programs.clone(), step.facts.digest.clone());
        Ok(Built {
            variant: Variant { name: name.into(), tree: step.folder.join("tree"), programs, digest },
            step,
        })
    }

    fn check_portable(&self, tree: &Path) -> Result<()> {
        let store = files::text_of(self.store.path(""));
        for file in files::walk(tree)? {
            let runpath = Binary::read(&tree.join(&file)).and_then(|binary| binary.runpath);
            let target = std::fs::read_link(tree.join(&file)).ok().map(files::text_of);
            if let Some(place) = runpath.into_iter().chain(target).find(|place| place.contains(&store)) {
                return Err(failed!(
                    "{} leans on the work folder, by a run path or a link to `{place}`\n\
                     Give `build.install`, with any run path relative to $ORIGIN. If it needs no library from there, \
                     configure it to have no run path; for CMake, -DCMAKE_SKIP_BUILD_RPATH=ON.",
                    file.display()
                ));
            }
        }
        Ok(())
    }

    /// A compiler that was given `{cflags}` and bypassed the shims left its evidence in the log.
    fn gather_evidence(&self, log: &Log, list: &Path) -> Result<()> {
        let mut applied = Vec::new();
        for file in files::list(&self.path("evidence"))? {
            applied.extend(files::read(&file)?);
        }
        let lines =
            std::io::BufReader::new(std::fs::File::open(log.path()).at("read", log.path())?).split(b'\n');
        for function in lines.flatten().filter_map(|line| llvm_fingerprint(&String::from_utf8_lossy(&line))) {
            applied.extend(function.bytes().chain(*b"\n"));
        }
        files::write(list, applied)
    }

    /// gcc keeps the names of instrumented functions beside each object.
    fn keep_notes(&self, folder: &Path) -> Result<()> {
        let notes = files::walk(&self.root())?
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "gcno"));
        notes.enumerate().try_for_each(|(index, file)| {
            files::rename(&self.root().join(file), &folder.join(format!("{index}.gcno")))
        })
    }

    /// Runs the project's own tests in a copy of the final build, whose programs are `variant`'s.
    pub fn run_suite(
        &self,
        command: &CommandLine,
        (builder, build): (&dyn Builder, &Build),
        links: &super::Links<'_>,
        variant: &Variant,
        log: &Log,
    ) -> Result<()> {
        files::remove(&self.root())?;
        files::copy_tree(&links.built.kept(), &self.root())?;
        // The shims would add profile flags to the suite's own compilations.
        for shim in files::walk(&self.path("shims"))?.into_iter().map(|file| self.path("shims").join(file)) {
            if let Ok(Orders { real, .. }) = Orders::read(&shim) {
                Orders { real, ..Orders::default() }.write(&shim).at("write the orders of", &shim)?;
            }
        }
        for (output, program) in links.outputs().into_iter().zip(variant.paths()) {
            output.iter().try_for_each(|output| files::write_program(output, &files::read(&program)?))?;
        }
        let places = variant.places(Places::default()).with("jobs", crate::process::cores().to_string());
        let cmd = Cmd::from_words(places.fill_words(command.words())).folder(builder.suite_folder(self));
        let cmd =
            cmd.first_on_path(&self.path("shims")).hidden_env([("CARGO_TARGET_DIR", self.path("target"))]);
        let result = in_build(cmd, build, self).logged(log);
        files::remove(&self.root())?;
        result
    }
}

fn restore_static_libraries(tree: &Path, generic: &Variant) -> Result<()> {
    for file in files::walk(tree)? {
        let (ours, theirs) = (tree.join(&file), generic.tree.join(&file));
        if file.extension().is_some_and(|end| end == "a" || end == "o")
            && holds_lto_code(&files::read(&ours)?)
        {
            if theirs.exists() { files::copy(&theirs, &ours)? } else { files::remove(&ours)? }
        }
    }
    Ok(())
}

impl Built {
    /// The fingerprints of the functions that the build applied counts to.
    pub fn applied(&self) -> Result<HashSet<String>> {
        let list = files::read(&self.step.folder.join("applied"))?;
        Ok(String::from_utf8_lossy(&list).lines().map(String::from).collect())
    }

    /// Whether the project itself asks its compiler for no optimization.
    pub fn was_unoptimized(&self) -> bool {
        self.step.facts.unoptimized
    }

    pub fn key(&self) -> &Digest {
        &self.step.key
    }

    /// The folder of gcc's notes files.
    pub fn notes(&self) -> Option<PathBuf> {
        Some(self.step.folder.join("notes")).filter(|folder| folder.exists())
    }

    /// The final build's folder, moved away from the site.
    pub(super) fn kept(&self) -> PathBuf {
        self.step.folder.join("build")
    }
}
