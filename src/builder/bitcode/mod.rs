//! Languages that compile through LLVM but have no PGO of their own.
//!
//! The language's compiler emits one unoptimized module, once. LLVM's tools then instrument it,
//! or apply the profile and optimize it, and it is linked as the language would link it.

mod crystal;
mod route;
mod zig;
mod zig_link;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use crystal::Crystal;
use serde::{Deserialize, Serialize};
pub use zig::Zig;

use super::{Builder, Made, Project, Site, in_build, settings};
use crate::error::{Result, failed, survivable};
use crate::process::{Cmd, Log};
use crate::recipe::{Build, Lto, Optimize, Places, Recipe};
use crate::source::{self, Source};
use crate::store::{Key, Store, files};
use crate::toolchain::{CCompiler, Missing, Package, Request, Survey, Toolchain, llvm};
use route::Route;

/// What sets one language apart. Commands run in the source.
pub trait Language: Sync + Sized {
    const NAME: &str;

    /// Settles the program's name and the compiler's arguments.
    fn open(recipe: &Recipe, root: &Path) -> Result<Self>;

    fn program(&self) -> &str;

    /// The compiler to use when the recipe names none, and what installs it.
    fn default_compiler() -> (PathBuf, Package);

    /// The compiler's own version, and the major version of its LLVM.
    fn versions(compiler: &Cmd) -> Result<Option<(String, u32)>>;

    /// The language's own release build.
    fn release(&self, compiler: Cmd, site: &Site<'_>, output: &Path) -> Cmd;

    /// Writes the unoptimized `module`, and any other file that the link needs beside it.
    fn emit(&self, compiler: Cmd, site: &Site<'_>, module: &Path, log: &Log) -> Result<Linkage>;

    /// Writes `probe.ll` and `probe.bc` in `folder`, for a program that does nothing.
    fn probe(compiler: Cmd, folder: &Path) -> Result<Cmd>;
}

/// How the language links its programs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Linkage {
    /// What follows the objects on a C compiler's command line.
    pub words: Vec<String>,
    pub pie: bool,
    /// Whether the program has its own entry point, and no libc.
    #[serde(default)]
    pub freestanding: bool,
}

pub struct Bitcode<L> {
    language: L,
    project: Project,
    source: PathBuf,
    recipe_folder: PathBuf,
    build: Build,
    optimize: Optimize,
    compiler: PathBuf,
    /// The major version of the compiler's LLVM.
    llvm: Result<u32, Missing>,
    cc: Result<CCompiler, Missing>,
}

impl<L: Language> Bitcode<L> {
    pub fn open(recipe: &Recipe, source: &Source) -> Result<Self> {
        let build = &recipe.build;
        if recipe.optimize.lto != Lto::Fat {
            return Err(recipe
                .origin
                .at("optimize.lto")
                .error(format!("a {} program is always optimized whole", L::NAME)));
        }
        let language = L::open(recipe, &source.root)?;
        let (default, package) = L::default_compiler();
        let named =
            build.compiler.as_ref().map(|path| Places::default().with("source", &source.root).fill(path));
        let compiler = named
            .map_or(default, |path| if path.contains('/') { recipe.folder.join(path) } else { path.into() });
        let versions = survivable(L::versions(&Cmd::new(&compiler)))?.ok().flatten();
        let absent = || {
            Missing::new(
                package,
                format!("`{}` is not there, or is no {} compiler", compiler.display(), L::NAME),
            )
        };
        let cc = CCompiler::probe(&["cc".into()], None)?;
        let project = Project {
            system: L::NAME.into(),
            version: source.version.clone(),
            target: cc.as_ref().map(|cc| cc.target.clone()).unwrap_or_default(),
            roots: if source.fetched.is_some() { Vec::new() } else { vec![source.root.clone()] },
            programs: vec![Path::new("bin").join(language.program())],
            tools: versions
                .iter()
                .map(|(version, _)| (L::NAME.to_string(), version.clone()))
                .collect::<BTreeMap<_, _>>(),
            cc: cc.clone().ok(),
            runner: None,
            settings: settings(L::NAME, recipe, source, source.root.join(".git").exists())
                .with(&versions)
                .with(&cc.as_ref().ok())
                .digest(),
        };
        let llvm = versions.map(|(_, major)| major).ok_or_else(absent);
        let (source, recipe_folder) = (source.root.clone(), recipe.folder.clone());
        Ok(Self {
            language,
            project,
            source,
            recipe_folder,
            build: build.clone(),
            optimize: recipe.optimize.clone(),
            compiler,
            llvm,
            cc,
        })
    }

    /// Neither compiler writes to the source, so only a `prepare` step calls for a copy.
    fn folder(&self, site: &Site<'_>) -> PathBuf {
        if self.build.prepare.is_some() { site.path("source") } else { self.source.clone() }
    }

    fn places(&self, site: &Site<'_>) -> Places {
        Places::default().with("source", self.folder(site)).with("recipe", &self.recipe_folder)
    }

    fn in_source(&self, cmd: Cmd, site: &Site<'_>) -> Cmd {
        let places = self.places(site);
        let env = self.build.env.iter().map(|(name, value)| (name, places.fill(value)));
        in_build(cmd, &self.build, site).secret_env(env).folder(self.folder(site))
    }

    fn prepare(&self, site: &Site<'_>) -> Option<Cmd> {
        Some(self.in_source(
            Cmd::from_words(self.places(site).fill_words(self.build.prepare.as_ref()?.words())),
            site,
        ))
    }

    fn compiler(&self, site: &Site<'_>) -> Cmd {
        self.in_source(Cmd::new(&self.compiler), site)
    }

    /// LLVM upgrades an older module's data layout as it reads it, without moving the fields that
    /// were laid out by the old one. The program then computes wrong results, and nothing fails.
    fn reads_unchanged(&self, toolchain: &Toolchain, store: &Store) -> Result<bool> {
        let opt = Route::new(toolchain)?.opt;
        let key = Key::new("layout").with(&self.project.tools).with(&opt);
        let step = store.step(
            &format!("check that {} reads {}'s bitcode", toolchain.label, L::NAME),
            key,
            |folder, log| {
                L::probe(Cmd::new(&self.compiler).folder(folder), folder)?.logged(log)?;
                let layout = |text: &str| {
                    text.lines().find(|line| line.starts_with("target datalayout")).map(String::from)
                };
                let written = layout(&String::from_utf8_lossy(&files::read(&folder.join("probe.ll"))?));
                let read = survivable(opt.cmd().arg("-S").arg(folder.join("probe.bc")).read())?;
                Ok(written.is_some() && read.is_ok_and(|text| layout(&text) == written))
            },
        )?;
        Ok(step.facts)
    }
}

impl<L: Language> Builder for Bitcode<L> {
    fn project(&self) -> &Project {
        &self.project
    }

    fn survey(&self, store: &Store) -> Result<Survey> {
        let (Ok(major), Ok(cc)) = (self.llvm.clone(), &self.cc) else {
            return Ok(Survey {
                usable: Vec::new(),
                missing: self.llvm.clone().err().into_iter().chain(self.cc.clone().err()).collect(),
            });
        };
        let mut newer: Vec<u32> = Vec::new();
        for clang in llvm::installed("clang") {
            newer.extend(llvm::Tool::probe(&clang)?.map(|clang| clang.major).filter(|other| *other > major));
        }
        newer.sort_unstable();
        newer.dedup();
        let mut refused = String::new();
        let optimize = Optimize { lto: Lto::Off, ..self.optimize.clone() };
        for candidate in [major].into_iter().chain(newer) {
            let Ok(mut toolchain) = cc.clang_toolchain(Some(candidate), &optimize, store)? else { continue };
            (toolchain.label, toolchain.pin) = (format!("LLVM {candidate}"), None);
            if survivable(Route::new(&toolchain))?.is_err() {
                continue;
            } else if candidate == major || self.reads_unchanged(&toolchain, store)? {
                return Ok(Survey { usable: vec![toolchain], missing: Vec::new() });
            }
            refused += &format!(" LLVM {candidate} would change its data layout, and so miscompile it.");
        }
        let problem =
            format!("{} emits the bitcode of LLVM {major}, whose tools are not all here.{refused}", L::NAME);
        Ok(Survey { usable: Vec::new(), missing: vec![Missing::new(Package::ClangFrom(major), problem)] })
    }

    fn describe(&self, request: Option<&Request<'_>>, site: &Site<'_>) -> Result<Vec<String>> {
        let prepare = self.prepare(site).map(|cmd| cmd.to_string());
        let rest = match request {
            None => vec![
                self.language
                    .release(self.compiler(site), site, Path::new(self.language.program()))
                    .to_string(),
            ],
            Some(request) => Route::new(request.toolchain)?.describe(request),
        };
        Ok(prepare.into_iter().chain(rest).collect())
    }

    fn build(&self, request: Option<&Request<'_>>, site: &Site<'_>, tree: &Path, log: &Log) -> Result<Made> {
        if let Some(prepare) = self.prepare(site) {
            source::copy(&self.source, &self.folder(site), site.is_source)?;
            prepare.logged(log)?;
        }
        let output = site.path("out").join(self.language.program());
        files::create_parent(&output)?;
        match request {
            None => self.language.release(self.compiler(site), site, &output).logged(log)?,
            Some(request) => {
                let route = Route::new(request.toolchain)?;
                let key = Key::new("module").with(&self.project.settings).with(&site.snapshot.identity);
                let emitted = site.store.step("emit the bitcode", key, |folder, log| {
                    self.language.emit(self.compiler(site), site, &folder.join("module.bc"), log)
                })?;
                let cc = self.cc.clone().map_err(Missing::into_error)?;
                route.build(request, &emitted, (&cc, &self.folder(site)), site, &output, log)?;
            }
        }
        if !output.is_file() {
            return Err(failed!("{} made no program", L::NAME));
        }
        files::copy(&output, &tree.join(&self.project.programs[0]))?;
        Ok(Made { programs: self.project.programs.clone(), reads: None })
    }

    fn suite_folder(&self, site: &Site<'_>) -> PathBuf {
        self.folder(site)
    }
}

/// The main file that the recipe names, or else the only file of this `ending` in the usual places.
fn main_file(recipe: &Recipe, root: &Path, ending: &str) -> Result<Option<PathBuf>> {
    if let Some(main) = &recipe.build.main {
        let is_there = recipe.build.prepare.is_some() || root.join(main).is_file();
        return if is_there {
            Ok(Some(main.clone()))
        } else {
            Err(recipe.origin.at("build.main").error("the source has no such file"))
        };
    }
    let usual = ["main", "src/main"].map(|name| Path::new(name).with_extension(ending));
    let all: Vec<_> = files::list(root)?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|end| end == ending))
        .collect();
    let only = all.first().filter(|_| all.len() == 1).map(|file| PathBuf::from(files::name_of(file)));
    Ok(usual.into_iter().find(|file| root.join(file).is_file()).or(only))
}

/// `build.bin`, or else the main file's name.
fn program_name(build: &Build, main: Option<&Path>) -> String {
    let stem = main.and_then(Path::file_stem).map(|stem| stem.to_string_lossy().into());
    build.bin.first().map(|name| files::name_of(name.as_ref())).or(stem).unwrap_or("main".into())
}
