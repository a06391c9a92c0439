//! A recipe with its work and out folders: what every command starts by opening.

use std::path::PathBuf;

use super::suggest;
use crate::builder::{self, Runner, Variant};
use crate::error::{Result, usage};
use crate::recipe::{FILE_NAME, Flags, Places, Recipe, System, WorkloadSpec, builtin};
use crate::record::{Event, Events};
use crate::source::Source;
use crate::store::{Out, Store, files};
use crate::workload::Workload;

/// Where a command's recipe comes from.
#[derive(Clone, Debug)]
pub enum RecipeSource {
    /// A recipe, or a project folder that may hold one.
    Path(PathBuf),
    Builtin(String),
    /// Flags alone, in the current folder.
    None,
}

/// A command's arguments.
#[derive(Clone)]
pub struct Settings {
    pub recipe: RecipeSource,
    pub flags: Flags,
    pub out: Option<PathBuf>,
    pub work: Option<PathBuf>,
    pub profile_from: Option<PathBuf>,
    /// Files that the command was given, which are no part of a source that they lie in.
    pub given: Vec<PathBuf>,
    /// How long the command may take.
    pub time_limit: Option<std::time::Duration>,
    pub observer: std::sync::Arc<dyn Fn(&Event) + Send + Sync>,
}

pub struct Workspace {
    pub settings: Settings,
    pub recipe: Recipe,
    pub store: Store,
    pub out: Out,
}

impl Settings {
    pub fn recipe(&self) -> Result<Recipe> {
        match &self.recipe {
            RecipeSource::Builtin(name) => {
                builtin::load(name, &self.named_work().unwrap_or_default(), &self.flags)
            }
            RecipeSource::Path(path) => Recipe::load(path, &self.flags),
            RecipeSource::None => {
                Recipe::parse(None, &files::real_path(".".as_ref())?.join(FILE_NAME), &self.flags)
            }
        }
    }

    /// A built-in recipe has no folder of its own, so its work folder is in the current one.
    fn named_work(&self) -> Option<PathBuf> {
        self.work.clone().or(matches!(self.recipe, RecipeSource::Builtin(_)).then(|| ".pgoforge".into()))
    }

    /// The recipe, the work folder and the out folder, without touching any of them.
    pub fn locate(&self) -> Result<(Recipe, PathBuf, Out)> {
        let (recipe, work) = (self.recipe()?, self.named_work());
        let work = work.map_or_else(|| default_work_folder(&recipe), Ok)?;
        let out = Out::new(&self.out.clone().unwrap_or(work.join("dist")))?;
        Ok((recipe, work, out))
    }

    pub fn open(&self) -> Result<Workspace> {
        let events = Events::new(self.observer.clone());
        let (recipe, work, out) = self.locate()?;
        if out.folder.starts_with(files::real_path(&work.join("store"))?) {
            return Err(usage!("--out cannot lie inside the work folder's `store`"));
        }
        let store = Store::open(&work, events)?.for_project(&recipe.folder);
        if matches!(self.recipe, RecipeSource::Builtin(_)) {
            builtin::unpack(&store)?;
        }
        Ok(Workspace { settings: Self { work: Some(work), ..self.clone() }, recipe, store, out })
    }
}

fn default_work_folder(recipe: &Recipe) -> Result<PathBuf> {
    if recipe.source.is_local() && recipe.build.system.is_none_or(|system| system == System::Cargo) {
        let source = Source::local(&recipe.source, &recipe.folder, &recipe.origin.at("source"))?;
        if builder::detect(&recipe.build, &source.root) == Some(System::Cargo) {
            return Ok(builder::target_folder(&source.root)?.join("pgoforge"));
        }
    }
    Ok(recipe.folder.join(".pgoforge"))
}

impl Workspace {
    pub fn source(&self) -> Result<Source> {
        Source::locate(
            &self.recipe.source,
            &self.recipe.folder,
            &self.recipe.origin.at("source"),
            &self.store,
        )
    }

    /// Finds the inputs of `specs`, fetching the trees that they name.
    pub fn workloads(
        &self,
        specs: &[WorkloadSpec],
        source: Option<&Source>,
        programs: (&[PathBuf], &Runner),
    ) -> Result<Vec<Workload>> {
        let recipe = &self.recipe;
        let text = serde_json::to_string(specs).unwrap_or_default();
        let mut places = Places::default()
            .with("jobs", crate::process::cores().to_string())
            .with("recipe", &recipe.folder);
        if let Some(source) = source {
            places = places.with("source", &source.root);
        } else if text.contains("{source}") {
            places = places.with("source", self.source()?.root);
        }
        let places = self.with_corpora(places, &text)?;
        specs.iter().map(|spec| Workload::resolve(spec, &places, programs, &self.store)).collect()
    }

    /// Fetches and adds each corpus that `text` names.
    pub fn with_corpora(&self, mut places: Places, text: &str) -> Result<Places> {
        let recipe = &self.recipe;
        for (name, spec) in &recipe.corpus {
            let place = format!("corpus.{name}");
            if text.contains(&format!("{{{place}}}")) {
                places = places.with(
                    &place,
                    Source::locate(spec, &recipe.folder, &recipe.origin.at(&place), &self.store)?.root,
                );
            }
        }
        Ok(places)
    }

    /// The recipe's held-out workloads, ready to run with binaries that someone else built.
    pub fn held_out(&self, first: &Variant) -> Result<Vec<Workload>> {
        require_timed(&self.recipe.bench)?;
        let mut workloads = self.ready(&self.recipe.bench, first, &self.real_runner()?)?;
        workloads.iter_mut().for_each(|workload| workload.is_for_others = true);
        Ok(workloads)
    }

    /// The runner for binaries that are only to be timed, which an emulator cannot do.
    pub fn real_runner(&self) -> Result<Runner> {
        let build = &self.recipe.build;
        let runner = Runner::find(build, build.target.as_deref().unwrap_or_default(), None)?;
        if runner.is_emulated {
            return Err(usage!("times taken under emulation say nothing; run this on the real machine"));
        }
        Ok(runner)
    }

    pub fn require_training(&self) -> Result<()> {
        if !self.recipe.train.is_empty() {
            return Ok(());
        }
        let root = self.source()?.root;
        let is_here = files::real_path(".".as_ref())? == root;
        let found = suggest::training(&root, if is_here { "" } else { "{source}" }.as_ref());
        let flags = found.iter().map(|own| format!("\n  --train {}", shell_words::quote(&own.command)));
        let flags = match flags.collect::<String>() {
            flags if flags.is_empty() => flags,
            flags => format!(
                "\nThe project's own files suggest these. Add any arguments that its program needs.{flags}"
            ),
        };
        Err(usage!(
            "there is nothing to train on\nGive a command that does typical work, as in --train '{{bin}} input.txt', \
             or write a recipe with `pgoforge init`.{flags}"
        ))
    }

    /// The recipe with further `KEY=VALUE` settings over it.
    pub fn recipe_with(&self, further: &[String]) -> Result<Recipe> {
        let mut settings = self.settings.clone();
        settings.flags.set.extend(further.iter().cloned());
        settings.recipe()
    }

    /// Binaries that someone else built, each with the recipe's further programs beside it.
    pub fn existing(&self, binaries: &[PathBuf]) -> Result<Vec<Variant>> {
        self.check_out_folder(&[])?;
        let further: Vec<_> = self.recipe.build.bin.iter().skip(1).map(PathBuf::from).collect();
        binaries
            .iter()
            .map(|path| Variant::existing(&files::text_of(path), path)?.with_siblings(&further))
            .collect()
    }

    /// The existing binary that `recipe` names as its generic build, with the rest of `programs` beside it.
    pub fn named_generic(&self, recipe: &Recipe, programs: &[PathBuf]) -> Result<Option<Variant>> {
        let Some(path) = &recipe.build.generic else { return Ok(None) };
        let beside = recipe.folder.join(path);
        let path = if beside.exists() || path.components().count() > 1 { &beside } else { path };
        let generic = Variant::existing("generic", path)
            .map_err(|error| recipe.origin.at("build.generic").error(error))?;
        generic.with_siblings(programs.iter().skip(1)).map(Some)
    }

    /// Resolves `specs`, and sets them up with `variant`.
    pub fn ready(&self, specs: &[WorkloadSpec], variant: &Variant, runner: &Runner) -> Result<Vec<Workload>> {
        let mut workloads = self.workloads(specs, None, (&variant.programs, runner))?;
        let compiles_itself = specs.iter().any(|spec| spec.self_compile.is_some());
        let source = compiles_itself.then(|| self.source()).transpose()?;
        let identity = source.as_ref().map(|source| source.digest()).transpose()?;
        let own = source.as_ref().zip(identity.as_ref());
        workloads.iter_mut().try_for_each(|workload| workload.set_up(variant, own, &self.store))?;
        Ok(workloads)
    }
}

pub fn require_timed<T>(workloads: &[T]) -> Result<()> {
    match workloads {
        [] => Err(usage!("there is nothing to time; give a command, as in --bench '{{bin}} input.txt'")),
        _ => Ok(()),
    }
}
