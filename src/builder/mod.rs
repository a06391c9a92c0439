//! Build systems, behind one trait, and the variants that they make.

mod bitcode;
mod build;
mod cargo;
mod finish;
mod folder;
mod harness;
mod native;
mod relinked;
mod runner;
mod systems;
mod tools;
mod variant;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Result, usage};
use crate::process::{Cmd, Log, cores};
use crate::recipe::{Build, CommandLine, Optimize, Origin, Places, Recipe, System};
use crate::shim::{LinkEdit, Plan, Seen};
use crate::source::Source;
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::{CCompiler, Request, Survey};

pub use build::{Built, Observed};
pub use cargo::target_folder;
pub use folder::{BuildFolder, Shared};
pub use harness::Harness;
pub use runner::Runner;
pub use systems::{detect, open};
pub use variant::Variant;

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

/// The link-time factors, for each link's output that gets some.
pub type Edits = BTreeMap<PathBuf, LinkEdit>;
