//! Languages that compile through LLVM but have no PGO of their own.
//!
//! The language's compiler emits one unoptimized module, once. LLVM's tools then instrument it,
//! or apply the profile and optimize it, and it is linked as the language would link it.

mod crystal;
mod linkage;
mod route;
mod zig;
mod zig_link;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{BuildFolder, Builder, Made, Project, Task, Variant, ship, test_command};
use crate::error::{Result, failed, survivable};
use crate::process::{Cmd, Log, Need};
use crate::recipe::{Build, CommandLine, Lto, Optimize, Places, Recipe, System};
use crate::shim;
use crate::source::{Listing, Source};
use crate::store::{Digest, Key, Step, Store, files};
use crate::toolchain::{CCompiler, Missing, Package, Request, Survey, Swap, Toolchain, llvm};
use route::Route;

pub use crystal::Crystal;
pub use linkage::Linkage;
pub use zig::Zig;

/// What sets one language apart. Commands run in the source.
pub trait Language: Sync + Sized + 'static {
    const SYSTEM: System;

    /// Settles the program's name and the compiler's arguments.
    fn open(recipe: &Recipe, root: &Path) -> Result<Self>;

    fn program(&self) -> &str;

    /// The compiler to use when the recipe names none, and what installs it.
    fn default_compiler() -> (PathBuf, Package);

    /// The compiler's own version, and the major version of its LLVM.
    fn versions(compiler: &Cmd) -> Result<Option<(String, u32)>>;

    /// The language's own release build.
    fn release(&self, compiler: Cmd, folder: BuildFolder<'_>, output: &Path) -> Cmd;

    /// Writes the unoptimized `module`, and any other file that the link needs beside it.
    fn emit(&self, compiler: Cmd, folder: BuildFolder<'_>, module: &Path, log: &Log) -> Result<Linkage>;

    /// Writes `probe.ll` and `probe.bc` in `folder`, for a program that does nothing.
    fn probe(compiler: Cmd, folder: &Path) -> Result<Cmd>;
}

pub struct Bitcode<L> {
    language: L,
    project: Project,
    source: PathBuf,
    recipe_folder: PathBuf,
    build: Build,
    /// The module, once this command has emitted it.
    emitted: OnceLock<Step<Linkage>>,
    compiler: PathBuf,
    /// The major version of the compiler's LLVM.
    llvm: Result<u32, Missing>,
    cc: Result<CCompiler, Missing>,
}

impl<L: Language> Bitcode<L> {
    pub fn open(recipe: &Recipe, source: &Source, store: &Store) -> Result<Box<dyn Builder>> {
        let build = &recipe.build;
        if recipe.optimize.lto != Lto::Fat {
            return Err(recipe
                .origin
                .at("optimize.lto")
                .error(format!("a {} program is always optimized whole", L::SYSTEM)));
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
                format!("`{}` is not there, or is no {} compiler", compiler.display(), L::SYSTEM),
            )
        };
        let cc = CCompiler::probe(&["cc".into()], None)?;
        let project = Project {
            target: cc.as_ref().map(|cc| cc.target.clone()).unwrap_or_default(),
            programs: vec![Path::new("bin").join(language.program())],
            tools: versions
                .iter()
                .map(|(version, _)| (L::SYSTEM.to_string(), version.clone()))
                .collect::<BTreeMap<_, _>>(),
            cc: cc.clone().ok(),
            ..Project::new(
                L::SYSTEM,
                recipe,
                source,
                Key::new("bitcode").with(&versions).with(&cc.as_ref().ok()),
                store,
            )
        };
        let llvm = versions.map(|(_, major)| major).ok_or_else(absent);
        let (source, recipe_folder) = (source.root.clone(), recipe.folder.clone());
        Ok(Box::new(Self {
            language,
            project,
            source,
            recipe_folder,
            build: build.clone(),
            emitted: OnceLock::new(),
            compiler,
            llvm,
            cc,
        }))
    }

    /// Neither compiler writes to the source, so only a `prepare` step calls for a copy.
    fn source_in(&self, folder: BuildFolder<'_>) -> PathBuf {
        if self.build.prepare.is_some() { folder.path("source") } else { self.source.clone() }
    }

    fn places(&self, folder: BuildFolder<'_>) -> Places {
        Places::default().with("source", self.source_in(folder)).with("recipe", &self.recipe_folder)
    }

    fn in_source(&self, cmd: Cmd, folder: BuildFolder<'_>) -> Cmd {
        let places = self.places(folder);
        let env = self.build.env.iter().map(|(name, value)| (name, places.fill(value)));
        folder.command(cmd, &self.build).secret_env(env).folder(self.source_in(folder))
    }

    fn prepare(&self, folder: BuildFolder<'_>) -> Option<Cmd> {
        Some(self.in_source(
            Cmd::from_words(self.places(folder).fill_words(self.build.prepare.as_ref()?.words())),
            folder,
        ))
    }

    fn compiler(&self, folder: BuildFolder<'_>) -> Cmd {
        self.in_source(Cmd::new(&self.compiler), folder)
    }

    /// Runs `build.prepare`, in a clean copy of the source.
    fn set_up(&self, folder: BuildFolder<'_>, log: &Log) -> Result<()> {
        let Some(prepare) = self.prepare(folder) else { return Ok(()) };
        Listing::of(&self.source, folder.is_source)?
            .copy_to(&folder.path("source"), Some(&folder.path("source.json")))?;
        prepare.logged(log)
    }

    /// Emits the module, and keeps it under a digest of itself and of what it is linked with.
    fn emit(&self, folder: BuildFolder<'_>, log: &Log) -> Result<Step<Linkage>> {
        let (store, shared, made) = (folder.store, folder.shared, folder.path("emitted"));
        self.set_up(folder, log)?;
        files::create_folder(&made)?;
        let mut linkage = self.language.emit(self.compiler(folder), folder, &made.join("module.bc"), log)?;
        let cc = self.cc.clone().map_err(Missing::into_error)?;
        let driver = shared.compilers.get(&cc.cc, &shared.reader, store)?;
        let named = driver.iter().flat_map(|cc| {
            shim::libraries_named(&linkage.words, &self.source_in(folder), cc, &shared.reader)
        });
        let contents: Vec<_> = named.map(|file| shared.reader.digest(&file, store)).collect();
        let key = Key::new("module").with(&Digest::of_tree(&made)?).with(&linkage).with(&contents);
        store.quiet_step(key.with(&driver.map(|cc| cc.identity.clone())), |kept| {
            files::list(&made)?
                .iter()
                .try_for_each(|file| files::rename(file, &kept.join(files::name_of(file))))?;
            linkage
                .words
                .iter_mut()
                .for_each(|word| *word = word.replace(&files::text_of(&made), &files::text_of(kept)));
            Ok(linkage)
        })
    }

    /// LLVM upgrades an older module's data layout as it reads it, without moving the fields that
    /// were laid out by the old one. The program then computes wrong results, and nothing fails.
    fn reads_unchanged(&self, toolchain: &Toolchain, store: &Store) -> Result<bool> {
        let opt = Route::new(toolchain)?.opt;
        let key = Key::new("layout").with(&self.project.tools).with(&opt);
        let step = store.step(
            &format!("check that {} reads {}'s bitcode", toolchain.label, L::SYSTEM),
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

    fn survey(&self, optimize: &Optimize, _: Option<&[String]>, store: &Store) -> Result<Survey> {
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
        let optimize = Optimize { lto: Lto::Off, ..optimize.clone() };
        for candidate in [major].into_iter().chain(newer) {
            let Ok(mut toolchain) = cc.clang_toolchain(Some(candidate), &optimize, store)? else { continue };
            (toolchain.label, toolchain.pin, toolchain.swap) =
                (format!("LLVM {candidate}"), None, Swap::Never);
            if survivable(Route::new(&toolchain))?.is_err() {
                continue;
            } else if candidate == major || self.reads_unchanged(&toolchain, store)? {
                return Ok(Survey { usable: vec![toolchain], missing: Vec::new() });
            }
            refused += &format!(" LLVM {candidate} would change its data layout, and so miscompile it.");
        }
        let problem = format!(
            "{} emits the bitcode of LLVM {major}, whose tools are not all here.{refused}",
            L::SYSTEM
        );
        Ok(Survey { usable: Vec::new(), missing: vec![Missing::new(Package::ClangFrom(major), problem)] })
    }

    fn describe(&self, request: Option<&Request<'_>>, folder: BuildFolder<'_>) -> Result<Vec<String>> {
        let release =
            || self.language.release(self.compiler(folder), folder, self.language.program().as_ref());
        let commands = self.prepare(folder).into_iter().chain(request.is_none().then(release));
        Ok(commands.map(|cmd| cmd.to_string()).collect())
    }

    fn flags(&self, request: &Request<'_>, _: BuildFolder<'_>) -> Vec<String> {
        Route::describe(request)
    }

    /// Neither language says what it read, but all of that is in the module.
    fn inputs(&self, folder: BuildFolder<'_>) -> Result<Option<Digest>> {
        const STAGE: &str = "emit the bitcode";
        let emit = || folder.occupy(|| self.emit(folder, &folder.store.log(STAGE)?));
        let emitted = folder
            .store
            .events
            .stage(STAGE, emit)
            .map_err(|error| error.during("the generic build failed"))?;
        Ok(Some(self.emitted.get_or_init(|| emitted).key.clone()))
    }

    fn build(&self, task: &Task<'_>, folder: BuildFolder<'_>, tree: &Path, log: &Log) -> Result<Made> {
        self.set_up(folder, log)?;
        let output = folder.path("out").join(self.language.program());
        files::create_parent(&output)?;
        let made = match task.request {
            None => {
                let _share = Need::Core.wait();
                self.language
                    .release(self.compiler(folder), folder, &output)
                    .logged(log)
                    .map(|()| Made::default())?
            }
            Some(request) => {
                let emitted = self.emitted.get().expect("a build's inputs are asked for first");
                let cc = self.cc.clone().map_err(Missing::into_error)?;
                let source = self.source_in(folder);
                Route::new(request.toolchain)?.build(
                    (request, task.edits),
                    emitted,
                    (&cc, &source),
                    folder,
                    &output,
                    log,
                )?
            }
        };
        if !output.is_file() {
            return Err(failed!("{} made no program", L::SYSTEM));
        }
        ship(&output, &tree.join(&self.project.programs[0]))?;
        Ok(Made { programs: self.project.programs.clone(), ..made })
    }

    fn test(
        &self,
        command: &CommandLine,
        _: &Task<'_>,
        variant: &Variant,
        folder: BuildFolder<'_>,
        log: &Log,
    ) -> Result<()> {
        let tests = test_command(command, variant, &self.build, folder).folder(self.source_in(folder));
        folder.occupy(|| self.set_up(folder, log).and_then(|()| tests.logged(log)))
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
