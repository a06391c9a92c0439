//! Build systems, behind one trait, and the variants that they make.

mod bitcode;
mod build;
mod cargo;
mod finish;
mod folder;
mod native;
mod runner;
mod tools;
mod variant;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use build::{Built, Edits, Observed};
pub use cargo::{Harness, target_folder};
pub use folder::{BuildFolder, Shared};
pub use runner::Runner;
pub use variant::Variant;

use crate::error::{Result, usage};
use crate::process::{Cmd, Log, cores};
use crate::recipe::{Build, CommandLine, Libc, Optimize, Origin, Places, Recipe, System};
use crate::shim::{Plan, Seen};
use crate::source::Source;
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::{CCompiler, Request, Survey};

/// What a builder knows before it has built anything.
#[derive(Clone, Debug)]
pub struct Project {
    pub system: System,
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
    /// Over the recipe's settings and the tools that shape every variant.
    pub settings: Digest,
    /// Whether any of the subject is written in C or C++.
    pub has_c: bool,
    finish: Option<Finish>,
}

/// `build.finish`.
#[derive(Clone, Debug)]
struct Finish {
    command: CommandLine,
    env: BTreeMap<String, String>,
    folder: PathBuf,
    origin: Origin,
}

impl Project {
    /// With what follows from the recipe and the source alone. `tools` is over the tools that it uses.
    fn new(system: System, recipe: &Recipe, source: &Source, tools: Key, store: &Store) -> Self {
        let finish = |command| Finish {
            command,
            env: recipe.build.env.clone(),
            folder: recipe.folder.clone(),
            origin: recipe.origin.at("build.finish"),
        };
        Self {
            system,
            version: source.version.clone(),
            target: String::new(),
            roots: if source.fetched.is_some() { Vec::new() } else { vec![source.root.clone()] },
            programs: Vec::new(),
            tools: BTreeMap::new(),
            cc: None,
            runner: None,
            settings: store.digest(tools.with(&system).with(&recipe.build).with(&source.root)),
            has_c: true,
            finish: recipe.build.finish.clone().map(finish),
        }
    }
}

/// One build.
pub struct Task<'a> {
    /// None for the project's own release build.
    request: Option<&'a Request<'a>>,
    plan: &'a Plan,
    edits: &'a Edits,
}

impl<'a> Task<'a> {
    pub fn new(request: &'a Request<'a>, plan: &'a Plan, edits: &'a Edits) -> Self {
        Self { request: Some(request), plan, edits }
    }
}

/// What a build left in its tree, and what was seen of it.
#[derive(Default)]
pub struct Made {
    programs: Vec<PathBuf>,
    seen: Seen,
    /// The functions that took counts in a tool that has no shim.
    applied: Vec<String>,
    /// Over what its compilers read, if that is known.
    inputs: Option<Digest>,
}

/// A build system, set up for one subject.
pub trait Builder: Sync {
    fn project(&self) -> &Project;

    /// The toolchains that can profile it as `optimize` asks. `used` is the C compiler that its own build
    /// was seen to call.
    fn survey(&self, optimize: &Optimize, used: Option<&[String]>, store: &Store) -> Result<Survey>;

    /// The commands of a build, for a plan to show. No request means the project's own.
    fn describe(&self, request: Option<&Request<'_>>, folder: BuildFolder<'_>) -> Result<Vec<String>>;

    /// All that is added to the project's own build for `request`, in lines for a plan and for a key.
    fn flags(&self, request: &Request<'_>, folder: BuildFolder<'_>) -> Vec<String>;

    /// A digest of all that any variant is made from, where less than a whole build can show that.
    fn inputs(&self, _folder: BuildFolder<'_>) -> Result<Option<Digest>> {
        Ok(None)
    }

    /// Builds in `folder`, and fills `tree` with what is to be shipped.
    fn build(&self, task: &Task<'_>, folder: BuildFolder<'_>, tree: &Path, log: &Log) -> Result<Made>;

    /// Runs the project's own tests on `variant`, which `task` makes.
    fn test(
        &self,
        command: &CommandLine,
        task: &Task<'_>,
        variant: &Variant,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()>;

    /// Compiles the integration tests that a `cargo test` command selects.
    fn harnesses(&self, command: &CommandLine, _folder: BuildFolder<'_>) -> Result<Vec<Harness>> {
        Err(usage!("`{command}` needs a Cargo project"))
    }
}

type Open = fn(&Recipe, &Source, &Store) -> Result<Box<dyn Builder>>;

/// Each build system, and the files that call for it. An earlier one wins.
const SYSTEMS: [(System, &[&str], Open); 7] = [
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

/// A variable as the build will see it.
fn variable(build: &Build, name: &str) -> Option<String> {
    build.env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.trim().is_empty())
}

/// The project's test command, aimed at `variant`.
fn test_command(command: &CommandLine, variant: &Variant, build: &Build, folder: BuildFolder<'_>) -> Cmd {
    let places = variant.places(Places::default()).with("jobs", cores().to_string());
    folder.command(Cmd::from_words(places.fill_words(command.words())), build)
}

/// Puts a program that is shipped alone in its `place` in a tree.
fn ship(program: &Path, place: &Path) -> Result<()> {
    files::copy(&files::real_path(program)?, place)?;
    files::set_mode(&place.with_file_name(""), 0o755)
}
