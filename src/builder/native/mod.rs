//! C and C++ projects, built in a copy of the source with compiler shims on PATH.

mod choice;
mod cmake;
mod leftovers;
mod make;
mod meson;
mod products;
mod script;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::tools::{Tools, variable};
use super::{BuildFolder, Builder, Made, Project, Task, Variant, ship, test_command};
use crate::error::{Error, Result, failed, usage};
use crate::process::{Cmd, Log, cores, tail};
use crate::recipe::{Build, CommandLine, Libc, Optimize, Origin, Places, Recipe, System};
use crate::shim::{CONFIGURING, ForC, Seen, Shims, TESTING};
use crate::source::{Listing, Source};
use crate::store::{Key, Store, files};
use crate::toolchain::{CCompiler, CompilerFlags, Missing, Request, Survey, debian_triple, version_of};
use leftovers::Pristine;
use products::{check_whole, installed_root, programs_in, shipped_place};

pub use cmake::Cmake;
pub use make::Make;
pub use meson::Meson;
pub use script::Script;

/// What sets one C build system apart from the others.
pub trait Steps: Sync + 'static {
    const SYSTEM: System;
    /// The programs that it needs, each with its Debian package.
    const TOOLS: &[(&str, &str)];
    /// Within the build's folder: where its commands run and its programs appear. The source is in `source`.
    const FOLDER: &str;

    /// `source` is the pristine source, to be looked at only.
    fn configure(build: &Build, source: &Path) -> Vec<Vec<String>>;
    fn compile(build: &Build) -> Vec<String>;
}

fn words(fixed: &[&str], given: &[&[String]]) -> Vec<String> {
    fixed.iter().map(|word| word.to_string()).chain(given.concat()).collect()
}

/// A program that is shipped alone must have the project's libraries in it. So this is `flag`, unless
/// the recipe ships more, or has an option with this `mark` of its own.
fn statically(build: &Build, mark: &str, flag: &str) -> Vec<String> {
    let ships_more = build.install.is_some()
        || build.bin.iter().any(|program| shipped_place(program.as_ref()).starts_with("lib"));
    let is_chosen =
        build.configure.iter().any(|arg| arg.replace("default-library", "default_library").contains(mark));
    if ships_more || is_chosen { Vec::new() } else { vec![flag.into()] }
}

pub struct Native<S> {
    steps: PhantomData<S>,
    project: Project,
    source: PathBuf,
    build: Build,
    origin: Origin,
    own: Result<CCompiler, Missing>,
    /// Taken once, so that every variant is built from the same files.
    pristine: OnceLock<Pristine>,
}

impl<S: Steps> Native<S> {
    pub fn open(recipe: &Recipe, source: &Source, store: &Store) -> Result<Box<dyn Builder>> {
        let build = &recipe.build;
        if S::compile(build).is_empty() {
            return Err(recipe.origin.at("build.system").error("this system needs a `build.command`"));
        }
        if !build.bin.iter().all(|program| files::stays_inside(program.as_ref())) {
            return Err(recipe
                .origin
                .at("build.bin")
                .error("give the built file's path inside the build tree"));
        }
        if S::SYSTEM == System::Meson
            && build.target.is_some()
            && !build.configure.iter().any(|arg| arg.starts_with("--cross-file"))
        {
            return Err(recipe
                .origin
                .at("build.target")
                .error("Meson needs its `--cross-file` in `build.configure`"));
        }
        let compiler = |given: &Option<CommandLine>, name| {
            let inherited = || shell_words::split(&variable(build, name)?).ok();
            given.as_ref().map(|line| line.words().to_vec()).or_else(inherited)
        };
        // With a target, `CC` in the environment is the build machine's.
        let cross = build.target.as_ref().map(|target| vec![format!("{}-gcc", debian_triple(target))]);
        let own = match cross.filter(|_| build.cc.is_none()) {
            Some(cc) => CCompiler::probe(&cc, build.cxx.as_ref().map(CommandLine::words))?,
            None => {
                let cc = compiler(&build.cc, "CC").unwrap_or(vec!["cc".into()]);
                CCompiler::probe(&cc, compiler(&build.cxx, "CXX").as_deref())?
            }
        };
        let mut tools = BTreeMap::new();
        tools.extend(own.iter().map(|own| ("cc".to_string(), own.version.clone())));
        for (tool, _) in S::TOOLS {
            tools.extend(version_of(Cmd::new(tool))?.map(|version| (tool.to_string(), version)));
        }
        let place = |program: &String| match build.install {
            Some(_) => PathBuf::from(program),
            None => shipped_place(program.as_ref()),
        };
        let project = Project {
            target: own.as_ref().map(|own| own.target.clone()).unwrap_or_default(),
            programs: build.bin.iter().map(place).collect(),
            cc: own.clone().ok(),
            tools: tools.clone(),
            ..Project::new(
                S::SYSTEM,
                recipe,
                source,
                Key::new("c").with(&own.as_ref().ok()).with(&tools),
                store,
            )
        };
        Ok(Box::new(Self {
            steps: PhantomData,
            project,
            source: source.root.clone(),
            build: build.clone(),
            origin: recipe.origin.at("build"),
            own,
            pristine: OnceLock::new(),
        }))
    }

    /// The tools that get a shim, and the words for the C and the C++ compiler. Those are the same in every
    /// variant, so none configures itself otherwise or records another name.
    fn tools(&self, request: Option<&Request<'_>>) -> Result<(Tools, [Vec<String>; 2])> {
        let (own, mut tools) = (self.own.clone().map_err(Missing::into_error)?, Tools::on_path());
        if self.build.cc.is_some() || self.build.target.is_some() {
            tools.overrule(&own);
        }
        request.map(compiler_of).iter().for_each(|compiler| tools.read_lto_of(compiler));
        let cxx = if Path::new(&own.cxx[0]).is_file() && own.cxx != own.cc {
            tools.add(&own.cxx)
        } else {
            vec!["c++".into()]
        };
        let cc = tools.add(&own.cc);
        Ok((tools, [cc, cxx]))
    }

    /// The commands that configure the project, the one that compiles it, and any that installs it.
    fn commands(
        &self,
        request: Option<&Request<'_>>,
        folder: BuildFolder<'_>,
    ) -> Result<(Vec<Cmd>, Cmd, Option<Cmd>)> {
        let (flags, (_, [cc, cxx])) =
            (request.map(|request| flags(request, folder)).unwrap_or_default(), self.tools(None)?);
        let places = Places::default()
            .with("source", folder.path("source"))
            .with("prefix", folder.path("prefix"))
            .with("jobs", cores().to_string())
            .with_words("cflags", [&flags.compile[..], &flags.lto].concat())
            .with_words("ldflags", [flags.compile, flags.lto, flags.link].concat())
            .with_words("cc", cc.clone())
            .with_words("cxx", cxx.clone());
        let is_named = self.build.cc.is_some() || self.build.target.is_some();
        let is_set = |name: &str| {
            is_named || variable(&self.build, name).is_some() || name == "CXX" && self.build.cxx.is_some()
        };
        let cmd = |words: &[String]| {
            words
                .iter()
                .try_for_each(|word| places.check(word))
                .map_err(|message| self.origin.error(message))?;
            let cmd = folder.command(Cmd::from_words(places.fill_words(words)), &self.build);
            let cmd = self.in_copy(
                cmd.secret_env(self.build.env.iter().map(|(name, value)| (name, places.fill(value)))),
                folder,
            );
            let compilers = [("CC", &cc), ("CXX", &cxx)].into_iter().filter(|(name, _)| is_set(name));
            Ok(compilers.fold(cmd, |cmd, (name, words)| cmd.env(name, words.join(" "))))
        };
        Ok((
            S::configure(&self.build, &self.source).iter().map(|words| cmd(words)).collect::<Result<_>>()?,
            cmd(&S::compile(&self.build))?,
            self.build.install.as_ref().map(|line| cmd(line.words())).transpose()?,
        ))
    }

    fn in_copy(&self, cmd: Cmd, folder: BuildFolder<'_>) -> Cmd {
        // An outer make's job server is closed to us, and its options are not this build's.
        let cmd = ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "DESTDIR"].into_iter().fold(cmd, Cmd::without_env);
        cmd.folder(folder.path(S::FOLDER)).first_on_path(&folder.path("shims"))
    }

    /// Configures and compiles a clean copy of the source, and then runs `last` there.
    fn run(&self, task: &Task<'_>, folder: BuildFolder<'_>, last: Option<&Cmd>, log: &Log) -> Result<()> {
        if self.pristine.get().is_none() {
            let listing = Listing::of(&self.source, folder.is_source)?;
            let _ = self.pristine.set(match self.project.roots.is_empty() {
                true => Pristine::fetched(listing),
                false => Pristine::of(listing, &self.source, self.build.install.is_some()),
            });
        }
        let (pristine, (configure, compile, _)) =
            (self.pristine.wait(), self.commands(task.request, folder)?);
        let asks_musl = task.request.is_some_and(|request| request.optimize.libc == Libc::Musl);
        let plan = if asks_musl { &task.plan.without_libraries() } else { task.plan };
        let shims = Shims {
            plan,
            c: task.request.map(|request| for_c(request, folder, log)).transpose()?,
            keeps_links: task.request.is_some_and(Request::is_final),
            edits: task.edits,
            ..folder.shims(self.tools(task.request)?.0.0)
        };
        let attempt = |with_removed: bool| {
            ["out", "prefix", "journal"].iter().try_for_each(|name| files::remove(&folder.path(name)))?;
            pristine.copy_to(&folder.path("source"), &folder.path("source.json"), with_removed)?;
            [S::FOLDER, "prefix"].iter().try_for_each(|name| files::create_folder(&folder.path(name)))?;
            shims.serve(|| {
                configure
                    .iter()
                    .try_for_each(|cmd| cmd.clone().hidden_env([(CONFIGURING, "1")]).logged(log))?;
                compile.logged(log)?;
                Ok(last.map_or(Ok(()), |cmd| cmd.logged(log)))
            })
        };
        // A project may come with objects that it cannot make.
        let needs_them = Key::new("needs its compiled files").with(&pristine.removed);
        let with_removed = folder.store.finished::<()>(needs_them.clone()).is_some();
        match attempt(with_removed) {
            Err(Error::Failed(_)) if !with_removed && !pristine.removed.is_empty() => {
                attempt(true).and_then(|last| folder.store.remember(needs_them, ()).and(last))
            }
            first => first?,
        }
    }

    /// What a build that made nothing did instead.
    fn account(&self, log: &Log) -> String {
        let lines: String = tail(log.path()).lines().map(|line| format!("\n  | {line}")).collect();
        let debian = "\nDebian's patches are applied, but debian/rules is not run. Give what it passes to make in `build.args`.";
        format!(
            "  log: {}{lines}{}",
            log.path().display(),
            if self.source.join("debian/rules").exists() { debian } else { "" }
        )
    }

    /// The programs to ship, relative to `folder`: those named, or else the only one there.
    fn programs(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let named: Vec<_> = self.build.bin.iter().map(PathBuf::from).collect();
        let absent = named.iter().find(|program| !folder.join(program).is_file());
        if !named.is_empty() && absent.is_none() {
            return Ok(named);
        }
        let found = programs_in(folder);
        let list = found.iter().map(files::text_of).collect::<Vec<_>>().join(", ");
        match (absent, found.len()) {
            (Some(absent), _) => Err(self
                .origin
                .at("bin")
                .error(format!("the build made no {}; it made: {list}", absent.display()))),
            (None, 1) => Ok(found),
            (None, 0) => Err(failed!("it made no program in {}", folder.display())),
            (None, _) => Err(usage!("the build made several programs; choose with --bin: {list}")),
        }
    }
}

impl<S: Steps> Builder for Native<S> {
    fn project(&self) -> &Project {
        &self.project
    }

    fn survey(&self, optimize: &Optimize, used: Option<&[String]>, store: &Store) -> Result<Survey> {
        let mut survey = Survey::default();
        survey.missing.extend(S::TOOLS.iter().filter_map(|(tool, package)| Missing::program(tool, package)));
        let own = used.map_or(Ok(self.own.clone()), |words| CCompiler::probe(words, None))?;
        match own {
            Ok(own) if survey.missing.is_empty() => match choice::toolchain(&own, optimize, store)? {
                Ok(toolchain) => survey.usable.push(toolchain),
                Err(missing) => survey.missing.push(missing),
            },
            own => survey.missing.extend(own.err()),
        }
        Ok(survey)
    }

    fn describe(&self, request: Option<&Request<'_>>, folder: BuildFolder<'_>) -> Result<Vec<String>> {
        let (configure, compile, install) = self.commands(request, folder)?;
        Ok(configure.iter().chain([&compile]).chain(&install).map(Cmd::to_string).collect())
    }

    fn flags(&self, request: &Request<'_>, folder: BuildFolder<'_>) -> Vec<String> {
        vec![format!("{} also gets: {}", request.toolchain.label, flags(request, folder).shown())]
    }

    fn build(&self, task: &Task<'_>, folder: BuildFolder<'_>, tree: &Path, log: &Log) -> Result<Made> {
        self.run(task, folder, self.commands(task.request, folder)?.2.as_ref(), log)?;
        let seen = Seen::read(&folder.path("journal"), folder.store);
        let made = |programs| Made { programs, inputs: seen.digest(), seen, ..Made::default() };
        if self.build.install.is_some() {
            let prefix = installed_root(&folder.path("prefix"), &self.build.bin)?;
            let programs = self.programs(&prefix)?;
            files::rename(&prefix, tree)?;
            return Ok(made(programs));
        }
        let place = folder.path(S::FOLDER);
        // Make can ignore errors, and exit with 0.
        let built = self.programs(&place).map_err(|error| match error {
            Error::Failed(_) => error.advise(self.account(log)),
            other => other,
        })?;
        check_whole(&place, &built)?;
        for program in &built {
            ship(&place.join(program), &tree.join(shipped_place(program)))?;
        }
        Ok(made(built.iter().map(|program| shipped_place(program)).collect()))
    }

    /// The tests run in the build's own folder, so the build is made again, from the cache.
    fn test(
        &self,
        command: &CommandLine,
        task: &Task<'_>,
        variant: &Variant,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()> {
        let tests = self
            .in_copy(test_command(command, variant, &self.build, folder), folder)
            .hidden_env([(TESTING, "1")]);
        let task = Task { plan: &task.plan.with_every_link(), ..*task };
        folder.occupy(|| self.run(&task, folder, Some(&tests), log))
    }
}

fn compiler_of<'a>(request: &Request<'a>) -> &'a CCompiler {
    request.toolchain.c.as_ref().expect("a C project's toolchains have a C compiler")
}

fn flags(request: &Request<'_>, folder: BuildFolder<'_>) -> CompilerFlags {
    let mut flags = compiler_of(request).flags(request, &folder.root());
    flags.compile.extend(request.optimize.flags.iter().cloned());
    flags
}

fn for_c<'a>(request: &'a Request<'a>, folder: BuildFolder<'_>, log: &Log) -> Result<ForC<'a>> {
    let (compiler, mut flags) = (compiler_of(request), flags(request, folder));
    let hooks = request.hooks(compiler.cmd(), &folder.root(), log)?;
    flags.program.extend(hooks.program);
    flags.shared.extend(hooks.shared);
    Ok(ForC { compiler, swap: request.toolchain.swap, flags, profile: request.profile() })
}
