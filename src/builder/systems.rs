//! The build systems, and which of them a project has.

use std::path::{Path, PathBuf};

use super::{Builder, bitcode, cargo, native};
use crate::error::{Result, usage};
use crate::recipe::{Build, Libc, Recipe, System};
use crate::source::Source;
use crate::store::{Store, files};

pub(super) type Open = fn(&Recipe, &Source, &Store) -> Result<Box<dyn Builder>>;

/// Each build system, and the files that call for it. An earlier one wins.
pub(super) const SYSTEMS: [(System, &[&str], Open); 7] = [
    (System::Cargo, &["Cargo.toml"], cargo::Cargo::open),
    (System::Crystal, &["shard.yml"], bitcode::Bitcode::<bitcode::Crystal>::open),
    (System::Zig, &["build.zig"], bitcode::Bitcode::<bitcode::Zig>::open),
    (System::Cmake, &["CMakeLists.txt"], native::Native::<native::Cmake>::open),
    (System::Meson, &["meson.build"], native::Native::<native::Meson>::open),
    (
        System::Make,
        &["configure", "configure.ac", "GNUmakefile", "Makefile", "makefile"],
        native::Native::<native::Make>::open,
    ),
    (System::Command, &[], native::Native::<native::Script>::open),
];

/// The build system that a folder's files call for.
pub fn detect(build: &Build, root: &Path) -> Option<System> {
    let by_files =
        || SYSTEMS.iter().find(|own| own.1.iter().any(|file| root.join(file).is_file())).map(|own| own.0);
    let language = |file: &PathBuf| match file.extension()?.to_str()? {
        "cr" => Some(System::Crystal),
        "zig" => Some(System::Zig),
        _ => None,
    };
    let by_sources = || files::list(root).ok()?.iter().find_map(language);
    let named = build.system.or(build.command.as_ref().map(|_| System::Command));
    named.or(build.main.as_ref().and_then(language)).or_else(by_files).or_else(by_sources)
}

pub fn open(recipe: &Recipe, source: &Source, store: &Store) -> Result<Box<dyn Builder>> {
    let system = detect(&recipe.build, &source.root);
    let Some((system, _, open)) = SYSTEMS.into_iter().find(|own| Some(own.0) == system) else {
        return Err(usage!(
            "found no Cargo.toml, CMakeLists.txt, meson.build, configure, Makefile, Crystal or Zig in {}\n\
             Give the project's folder, a `source` to fetch, or a build script as `build.command`.",
            source.root.display()
        ));
    };
    refuse_foreign_keys(recipe, system)?;
    open(recipe, source, store)
}

/// A key that this build system would ignore is a mistake.
fn refuse_foreign_keys(recipe: &Recipe, system: System) -> Result<()> {
    let (build, optimize) = (&recipe.build, &recipe.optimize);
    let is_cargo = system == System::Cargo;
    let has_steps = matches!(system, System::Make | System::Cmake | System::Meson);
    let is_bitcode = matches!(system, System::Crystal | System::Zig);
    let is_c = !is_cargo && !is_bitcode;
    let test = recipe.gate.test.as_ref().filter(|test| is_cargo && !test.is_cargo_test());
    if test
        .is_some_and(|test| !test.words().iter().any(|word| word.contains("{bin") || word.contains("{tree}")))
    {
        return Err(recipe
            .origin
            .at("gate.test")
            .error("this would not run the result; use `cargo test`, or pass it `{bin}`"));
    }
    let keys = [
        ("build.main", build.main.is_some(), is_bitcode),
        ("build.compiler", build.compiler.is_some(), is_bitcode),
        ("build.prepare", build.prepare.is_some(), is_bitcode),
        ("build.package", build.package.is_some(), is_cargo),
        ("build.features", !build.features.is_empty(), is_cargo),
        ("build.default-features", build.default_features.is_some(), is_cargo),
        ("build.profile", build.profile.is_some(), is_cargo),
        ("build.target", build.target.is_some(), !is_bitcode),
        ("optimize.libc", optimize.libc != Libc::Own, is_c),
        ("optimize.panic-abort", optimize.panic_abort, is_cargo),
        ("optimize.context-sensitive", optimize.context_sensitive, is_c),
        ("build.cc", build.cc.is_some(), is_c),
        ("build.cxx", build.cxx.is_some(), is_c),
        ("build.install", build.install.is_some(), is_c),
        ("build.configure", !build.configure.is_empty(), has_steps),
        ("build.targets", !build.targets.is_empty(), has_steps),
        ("build.command", build.command.is_some(), system == System::Command),
    ];
    match keys.into_iter().find(|(_, is_set, applies)| *is_set && !applies) {
        Some((key, ..)) => {
            Err(recipe.origin.at(key).error(format!("this has no meaning in a {system} build")))
        }
        None => Ok(()),
    }
}
