//! C and C++ projects, built in a copy of the source with compiler shims on PATH.

mod cmake;
mod make;
mod meson;
mod products;
mod script;
mod shims;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use cmake::Cmake;
pub use make::Make;
pub use meson::Meson;
pub use products::stale_objects;
use products::{check_whole, installed_root, programs_in, shipped_place};
pub use script::Script;

use super::{Builder, Made, Project, Site, in_build, settings, variable};
use crate::error::{Error, Result, failed, usage};
use crate::process::{Cmd, Log, cores, tail};
use crate::recipe::{Build, CommandLine, CompilerKind, Optimize, Origin, Places, Recipe};
use crate::shim::orders::CONFIGURING;
use crate::source::{self, Reads, Source};
use crate::store::{Key, Store, files};
use crate::toolchain::elf::Binary;
use crate::toolchain::{
    CCompiler, Family, Missing, Request, Survey, Toolchain, debian_triple, is_foreign, version_of,
};

/// What sets one C build system apart from the others.
pub trait Steps: Sync {
    const NAME: &str;
    /// The programs that it needs, each with its Debian package.
    const TOOLS: &[(&str, &str)];
    /// Within the site: where its commands run and its programs appear. The source is in `source`.
    const FOLDER: &str;

    /// `source` is the pristine source, to be looked at only.
    fn configure(&self, build: &Build, source: &Path) -> Vec<Vec<String>>;

    fn compile(&self, build: &Build) -> Vec<String>;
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
    steps: S,
    project: Project,
    source: PathBuf,
    build: Build,
    optimize: Optimize,
    origin: Origin,
    own: Result<CCompiler, Missing>,
}

impl<S: Steps> Native<S> {
    pub fn open(steps: S, recipe: &Recipe, source: &Source) -> Result<Self> {
        let build = &recipe.build;
        if steps.compile(build).is_empty() {
            return Err(recipe.origin.at("build.system").error("this system needs a `build.command`"));
        }
        if !build.bin.iter().all(|program| files::stays_inside(program.as_ref())) {
            return Err(recipe
                .origin
                .at("build.bin")
                .error("give the built file's path inside the build tree"));
        }
        if S::NAME == "meson"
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
            system: S::NAME.into(),
            version: source.version.clone(),
            target: own.as_ref().map(|own| own.target.clone()).unwrap_or_default(),
            roots: if source.fetched.is_some() { Vec::new() } else { vec![source.root.clone()] },
            programs: build.bin.iter().map(place).collect(),
            cc: own.clone().ok(),
            runner: None,
            settings: settings(S::NAME, recipe, source, source.root.join(".git").exists())
                .with(&own.as_ref().ok())
                .with(&tools)
                .digest(),
            tools,
        };
        let (source, origin) = (source.root.clone(), recipe.origin.at("build"));
        Ok(Self {
            steps,
            project,
            source,
            build: build.clone(),
            optimize: recipe.optimize.clone(),
            origin,
            own,
        })
    }

    fn names_compiler(&self) -> bool {
        self.build.cc.is_some() || self.build.target.is_some()
    }

    /// The commands that configure the project, and those that compile and install it.
    fn commands(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Result<(Vec<Cmd>, Vec<Cmd>)> {
        let own = self.own.clone().map_err(Missing::into_error)?;
        let flags = request.map(|request| shims::orders(request, site)).unwrap_or_default();
        let [cc, cxx] = match request {
            Some(request) => shims::names(request).map(|name| vec![name]),
            None => [own.cc, own.cxx],
        };
        let places = Places::default()
            .with("source", site.path("source"))
            .with("prefix", site.path("prefix"))
            .with("jobs", cores().to_string())
            .with_words("cflags", flags.compile.clone())
            .with_words("ldflags", [flags.compile, flags.link].concat())
            .with_words("cc", cc.clone())
            .with_words("cxx", cxx.clone());
        let cmd = |words: &Vec<String>| {
            words
                .iter()
                .try_for_each(|word| places.check(word))
                .map_err(|message| self.origin.error(message))?;
            let mut cmd = in_build(Cmd::from_words(places.fill_words(words)), &self.build, site)
                .folder(site.path(S::FOLDER));
            cmd = cmd.secret_env(self.build.env.iter().map(|(name, value)| (name, places.fill(value))));
            // An outer make's jobserver is closed to us, and its options are not this build's.
            cmd = ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "DESTDIR"].into_iter().fold(cmd, Cmd::without_env);
            if request.is_some() || self.names_compiler() {
                cmd = cmd.env("CC", cc.join(" ")).env("CXX", cxx.join(" "));
            }
            Ok(cmd.first_on_path(&site.path("shims")))
        };
        let configure = self.steps.configure(&self.build, &self.source);
        let install = self.build.install.as_ref().map(|line| line.words().to_vec());
        let compile: Vec<_> = [self.steps.compile(&self.build)].into_iter().chain(install).collect();
        Ok((
            configure.iter().map(cmd).collect::<Result<_>>()?,
            compile.iter().map(cmd).collect::<Result<_>>()?,
        ))
    }

    /// One copy of the user's source serves every variant, without what their own builds left in it.
    fn pristine(&self, site: &Site<'_>) -> Result<PathBuf> {
        if self.project.roots.is_empty() {
            return Ok(self.source.clone());
        }
        let key = Key::new("pristine").with(&site.snapshot.identity).with(&self.project.settings);
        let step = site.store.step("copy the source", key, |folder, _| {
            let copy = folder.join("source");
            source::copy(&self.source, &copy, site.is_source)?;
            let named = self
                .build
                .bin
                .iter()
                .map(PathBuf::from)
                .filter(|program| Binary::read(&copy.join(program)).is_some());
            // The project's own `make clean` could reach the user's folders by their absolute paths.
            let leftovers: Vec<_> = stale_objects(&copy)?.into_iter().chain(named).collect();
            let unnamed = if self.build.bin.is_empty() { programs_in(&copy) } else { Vec::new() };
            leftovers.iter().chain(&unnamed).try_for_each(|file| files::remove(&copy.join(file)))
        })?;
        Ok(step.folder.join("source"))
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

    fn survey(&self, store: &Store) -> Result<Survey> {
        let mut survey = Survey::default();
        survey.missing.extend(S::TOOLS.iter().filter_map(|(tool, package)| Missing::program(tool, package)));
        survey.missing.extend(self.own.clone().err());
        let (Ok(own), true) = (&self.own, survey.missing.is_empty()) else { return Ok(survey) };
        let optimize = &self.optimize;
        let own_toolchain = || {
            let found = own.clone().toolchain(optimize, store)?;
            Ok(found.map(|toolchain| Toolchain { pin: Some("own".into()), ..toolchain }))
        };
        let major = optimize.compiler.major;
        let clang = || own.clang_toolchain(major, optimize, store);
        let is_native = own.target.starts_with(std::env::consts::ARCH) && own.target.ends_with("gnu");
        let needs_clang = optimize.context_sensitive;
        let swaps = needs_clang || major.is_some() || optimize.compiler.kind == CompilerKind::Clang;
        if is_foreign(&own.target) && own.family == Family::Gcc && swaps {
            return Err(usage!("a cross build uses its own compiler; name another with `build.cc`"));
        }
        let candidates = match (optimize.compiler.kind, own.family) {
            (CompilerKind::Gcc, _) | (CompilerKind::Own, Family::Gcc) if needs_clang => {
                return Err(usage!("`optimize.context-sensitive` needs clang"));
            }
            (CompilerKind::Gcc, family) if family == Family::Clang || major.is_some() => {
                match CCompiler::probe(&[optimize.compiler.to_string()], None)? {
                    Ok(gcc) => vec![gcc.toolchain(optimize, store)?],
                    Err(missing) => vec![Err(missing)],
                }
            }
            (CompilerKind::Clang, family) if family == Family::Gcc || major.is_some() => vec![clang()?],
            (CompilerKind::Auto, Family::Gcc) if needs_clang => vec![clang()?],
            (CompilerKind::Auto, Family::Gcc) if is_native => {
                vec![clang()?.map(|clang| Toolchain { is_on_trial: true, ..clang }), own_toolchain()?]
            }
            _ => vec![own_toolchain()?],
        };
        for candidate in candidates {
            match candidate {
                Ok(toolchain) if major.is_some() => {
                    survey.usable.push(Toolchain { pin: Some(optimize.compiler.to_string()), ..toolchain })
                }
                Ok(toolchain) => survey.usable.push(toolchain),
                Err(missing) => survey.missing.push(missing),
            }
        }
        Ok(survey)
    }

    fn describe(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Result<Vec<String>> {
        let (configure, compile) = self.commands(request, site)?;
        let added = request.map(|request| {
            let flags = shims::orders(request, site);
            let flags = shell_words::join(
                [flags.real, flags.defaults, flags.compile, flags.link, flags.program].concat(),
            );
            format!("{} also gets: {flags}", request.toolchain.label)
        });
        Ok(configure.iter().chain(&compile).map(Cmd::to_string).chain(added).collect())
    }

    fn build(&self, request: Option<&Request<'_>>, site: &Site<'_>, tree: &Path, log: &Log) -> Result<Made> {
        let pristine = self.pristine(site)?;
        files::copy_tree(&pristine, &site.path("source"))?;
        let key = Key::new("variables").with(&site.snapshot.identity).with(&self.project.settings);
        let variables = site.store.quiet_step(key, |_| variables::named(&pristine, &self.build))?.facts;
        let reads = Some(Reads { variables, ..Reads::default() });
        [S::FOLDER, "prefix"].iter().try_for_each(|name| files::create_folder(&site.path(name)))?;
        // Its server would outlive the build, and keep the build's temporary folder for the user's own work.
        if which::which("sccache").is_ok() {
            files::write_program(&site.path("shims/sccache"), b"#!/bin/sh\nexec \"$@\"\n")?;
        }
        match (request, &self.own) {
            (Some(request), _) => shims::install(request, site, log)?,
            (None, Ok(own)) if self.names_compiler() => shims::install_plain(own, site)?,
            (None, _) if self.build.install.is_some() => shims::install_path_maps(site)?,
            (None, _) => {}
        }
        let (configure, compile) = self.commands(request, site)?;
        configure.into_iter().try_for_each(|cmd| cmd.hidden_env([(CONFIGURING, "1")]).logged(log))?;
        compile.iter().try_for_each(|cmd| cmd.logged(log))?;

        if self.build.install.is_some() {
            let prefix = installed_root(&site.path("prefix"), &self.build.bin)?;
            let programs = self.programs(&prefix)?;
            files::rename(&prefix, tree)?;
            return Ok(Made { programs, reads });
        }
        let folder = site.path(S::FOLDER);
        // Make can ignore errors, and exit with 0.
        let built = self.programs(&folder).map_err(|error| match error {
            Error::Failed(_) => error.advise(self.account(log)),
            other => other,
        })?;
        check_whole(&folder, &built)?;
        for program in &built {
            files::copy(&files::real_path(&folder.join(program))?, &tree.join(shipped_place(program)))?;
        }
        Ok(Made { programs: built.iter().map(|program| shipped_place(program)).collect(), reads })
    }

    fn suite_folder(&self, site: &Site<'_>) -> PathBuf {
        site.path(S::FOLDER)
    }
}
