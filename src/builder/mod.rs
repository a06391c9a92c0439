//! Build systems, behind one trait, and the variants that they make.

mod bitcode;
mod cargo;
mod native;
mod relink;
mod runner;
mod site;
mod variant;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use cargo::{Harness, target_folder};
pub use native::stale_objects;
pub use relink::{Links, Relink};
pub use runner::Runner;
pub use site::{Built, Site};
pub use variant::Variant;

use crate::error::{Result, usage};
use crate::process::{Cmd, Log};
use crate::recipe::{Build, CommandLine, Libc, Recipe, System};
use crate::source::{Reads, Source};
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::{CCompiler, Request, Survey};

/// What a builder knows before it has built anything.
#[derive(Clone, Debug, Default)]
pub struct Project {
    pub system: String,
    pub version: Option<String>,
    pub target: String,
    /// The user's folders that a build can read.
    pub roots: Vec<PathBuf>,
    /// The programs that the recipe names or implies, where they will be in a variant's tree.
    pub programs: Vec<PathBuf>,
    /// The versions of the tools that every variant uses.
    pub tools: BTreeMap<String, String>,
    /// The project's own C compiler, which also builds what pgoforge links in.
    pub cc: Option<CCompiler>,
    /// What the build system is set to put in front of the programs that it builds.
    pub runner: Option<Vec<String>>,
    /// Over the settings, tools and variables that shape every variant.
    pub settings: Digest,
}

/// What a build left in its tree.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Made {
    pub programs: Vec<PathBuf>,
    /// None where the build system does not say.
    #[serde(skip)]
    pub reads: Option<Reads>,
}

/// A build system, set up for one subject. No request means the generic build.
pub trait Builder: Sync {
    fn project(&self) -> &Project;

    fn survey(&self, store: &Store) -> Result<Survey>;

    /// The commands of a build, and the flags that the shims add, for a plan to show.
    fn describe(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Result<Vec<String>>;

    /// Builds in the site's folder, and fills `tree` with what is to be shipped.
    fn build(&self, request: Option<&Request<'_>>, site: &Site<'_>, tree: &Path, log: &Log) -> Result<Made>;

    /// The folder in which the project's own test suite runs, once `built` is back at the site.
    fn suite_folder(&self, site: &Site<'_>) -> PathBuf;

    /// Compiles the integration tests that a `cargo test` command selects.
    fn harnesses(&self, command: &CommandLine, _site: &Site<'_>) -> Result<Vec<Harness>> {
        Err(usage!("`{command}` needs a Cargo project"))
    }
}

/// The build system that a folder's files call for.
pub fn detect(build: &Build, root: &Path) -> Option<System> {
    let marks = [
        ("Cargo.toml", System::Cargo),
        ("shard.yml", System::Crystal),
        ("build.zig", System::Zig),
        ("CMakeLists.txt", System::Cmake),
        ("meson.build", System::Meson),
        ("configure", System::Make),
        ("configure.ac", System::Make),
        ("GNUmakefile", System::Make),
        ("Makefile", System::Make),
        ("makefile", System::Make),
    ];
    let by_files = || marks.into_iter().find(|(file, _)| root.join(file).is_file()).map(|(_, system)| system);
    let language = |file: &PathBuf| match file.extension()?.to_str()? {
        "cr" => Some(System::Crystal),
        "zig" => Some(System::Zig),
        _ => None,
    };
    let by_sources = || files::list(root).ok()?.iter().find_map(language);
    let named = build.system.or(build.command.as_ref().map(|_| System::Command));
    named.or(build.main.as_ref().and_then(language)).or_else(by_files).or_else(by_sources)
}

pub fn open(recipe: &Recipe, source: &Source) -> Result<Box<dyn Builder>> {
    let system = detect(&recipe.build, &source.root).ok_or_else(|| {
        usage!(
            "found no Cargo.toml, CMakeLists.txt, meson.build, configure, Makefile, Crystal or Zig in {}\n\
             Give the project's folder, a `source` to fetch, or a build script as `build.command`.",
            source.root.display()
        )
    })?;
    refuse_foreign_keys(recipe, system)?;
    Ok(match system {
        System::Cargo => Box::new(cargo::Cargo::open(recipe, source)?),
        System::Crystal => Box::new(bitcode::Bitcode::<bitcode::Crystal>::open(recipe, source)?),
        System::Zig => Box::new(bitcode::Bitcode::<bitcode::Zig>::open(recipe, source)?),
        System::Make => Box::new(native::Native::open(native::Make, recipe, source)?),
        System::Cmake => Box::new(native::Native::open(native::Cmake, recipe, source)?),
        System::Meson => Box::new(native::Native::open(native::Meson, recipe, source)?),
        System::Command => Box::new(native::Native::open(native::Script, recipe, source)?),
    })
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

/// A variable as the build will see it.
fn variable(build: &Build, name: &str) -> Option<String> {
    build.env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.trim().is_empty())
}

/// What shapes a build in any system, besides its source and its tools.
fn settings(system: &str, recipe: &Recipe, source: &Source, may_ask_git: bool) -> Key {
    let build = &recipe.build;
    let commands =
        [&build.command, &build.install, &build.prepare].into_iter().flatten().flat_map(CommandLine::words);
    let words: Vec<_> =
        commands.chain(&build.configure).chain(&build.args).chain(build.env.values()).collect();
    let named =
        words.iter().flat_map(|word| word.split('=')).map(PathBuf::from).filter(|path| path.is_absolute());
    // A script beside the recipe may read its neighbours.
    let beside = words
        .iter()
        .any(|word| word.contains("{recipe}"))
        .then(|| files::list(&recipe.folder).ok())
        .flatten();
    let outside = named
        .chain(beside.into_iter().flatten())
        .filter(|path| path.is_file() && Some(&**path) != recipe.origin.path());
    let digests: Vec<_> = outside.map(|file| Digest::of_file(&file).ok()).collect();
    Key::new(system)
        .with(build)
        .with(&digests)
        .with(&build_variables())
        .with(&may_ask_git.then(|| source.git_state()))
}

/// The inherited variables that compilers and build systems are known to obey.
fn build_variables() -> BTreeMap<String, String> {
    let names = [
        "CC",
        "CXX",
        "CPP",
        "AR",
        "AS",
        "LD",
        "CFLAGS",
        "CXXFLAGS",
        "CPPFLAGS",
        "ASFLAGS",
        "LDFLAGS",
        "LDLIBS",
        "LIBS",
        "CPATH",
        "C_INCLUDE_PATH",
        "CPLUS_INCLUDE_PATH",
        "LIBRARY_PATH",
        "SOURCE_DATE_EPOCH",
        "RUSTFLAGS",
        "RUSTC",
        "RUSTC_BOOTSTRAP",
        "RUSTC_WRAPPER",
        "RUSTC_WORKSPACE_WRAPPER",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_INCREMENTAL",
    ];
    let prefixes = [
        "CARGO_PROFILE_",
        "CARGO_BUILD_",
        "CARGO_TARGET_",
        "CARGO_UNSTABLE_",
        "CMAKE_",
        "PKG_CONFIG",
        "CC_",
        "CXX_",
    ];
    let unrelated = ["TARGET_DIR", "BUILD_DIR", "_TMPDIR", "_JOBS", "_PARALLEL_LEVEL"];
    let all = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    all.filter(|(name, _): &(String, String)| {
        names.contains(&name.as_str())
            || (prefixes.iter().any(|prefix| name.starts_with(prefix))
                && !unrelated.iter().any(|end| name.ends_with(end)))
    })
    .collect()
}

/// A command with the recipe's variables, and its temporary files kept inside the build.
fn in_build(cmd: Cmd, build: &Build, site: &Site<'_>) -> Cmd {
    // A cache cannot see the profile or the shim's flags, and would serve another variant's objects.
    let caches = [("CCACHE_DISABLE", "1"), ("SCCACHE_RECACHE", "1")];
    let strays = [("LLVM_PROFILE_FILE", "/dev/null".into()), ("TMPDIR", site.path("tmp"))];
    cmd.secret_env(&build.env).hidden_env(caches).hidden_env(strays).without_env("GCOV_PREFIX")
}
