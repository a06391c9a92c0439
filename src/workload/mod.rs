//! Workloads: commands, corpora, generated inputs and output checks.

mod byproducts;
mod check;
mod deadline;
mod gate;
mod generate;
mod inputs;
mod parallel;
mod parts;
mod rules;
mod run;
mod template;
mod timing;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use byproducts::Byproducts;
pub use check::{Baseline, Checked};
use deadline::GenericTimes;
pub use gate::output_gate;
use generate::Generated;
pub use inputs::matching_files;
pub use parallel::for_each_workload;
pub use run::Conditions;
use run::Run;
pub use template::Template;
pub use timing::{Halt, Timing};

use crate::builder::{Harness, Runner, Variant};
use crate::error::Result;
use crate::recipe::{Places, WorkloadSpec};
use crate::record::Volume;
use crate::source::{Listing, Source};
use crate::store::{Digest, Key, Step, Store, files};
use crate::toolchain::elf::Binary;

/// A workload whose inputs have been found.
#[derive(Clone, Debug)]
pub struct Workload {
    pub spec: WorkloadSpec,
    /// One run each.
    pub cases: Vec<Case>,
    /// Over all that its runs depend on, except the variant.
    pub key: Digest,
    /// The same without the source, which it may read unseen, and without what `setup` makes.
    pub own_key: Digest,
    /// The same in any folder: over its command and the contents of its files.
    pub identity: Digest,
    /// The files that it reads, and their contents.
    pub files: BTreeMap<PathBuf, Digest>,
    /// `{source}` and the corpora.
    places: Places,
    runner: Runner,
    /// Whether it runs binaries from elsewhere, which may have changed in files that no key covers.
    pub is_for_others: bool,
    /// The size of its generated input.
    pub volume: Option<Volume>,
    /// The workload whose `{out}` this one runs.
    compiled_by: Option<Box<Workload>>,
    /// Known once its baseline is.
    generic_times: Arc<OnceLock<GenericTimes>>,
}

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub input: Option<PathBuf>,
    /// What `setup` made. When the subject compiles itself, a copy of the source.
    data: Option<PathBuf>,
    harness: Option<Harness>,
}

impl Workload {
    /// Finds the inputs and checks the commands. `programs` are those that variants will have.
    pub fn resolve(
        spec: &WorkloadSpec,
        places: &Places,
        (programs, runner): (&[PathBuf], &Runner),
        store: &Store,
    ) -> Result<Self> {
        let places = &spec.settled.places(places.clone());
        inputs::check_commands(spec, places, programs)?;
        let mut inputs = inputs::expand(spec, "inputs", &spec.inputs, places)?;
        let generated = spec.generate.as_ref().map(|generate| generate::files(spec, generate, places, store));
        let Generated { files: generated, volume, digest } = generated.transpose()?.unwrap_or_default();
        let mut files: BTreeSet<_> = inputs.iter().cloned().collect();
        files.extend(inputs::expand(spec, "depends", &spec.depends, places)?);
        files.extend(inputs::named_files(spec, places)?);
        inputs.extend(generated);
        let mut key = Key::new("workload")
            .with(spec)
            .with(&inputs)
            .with(&inputs::filled_words(spec, &places.clone().with("jobs", "")))
            .with(&digest)
            .with(&inputs::named_folders(spec, places, store))
            .with(runner);
        let mut contents = files.iter().map(|file| Digest::of_file(file)).collect::<Result<Vec<_>>>()?;
        key = key.with(&contents);
        let files = files.into_iter().zip(contents.clone()).collect();
        contents.sort();
        let identity = Key::new("workload")
            .with(&spec.run)
            .with(&spec.generate)
            .with(&inputs.len())
            .with(&contents)
            .digest();
        let mut cases: Vec<_> =
            inputs.into_iter().map(|input| Case { input: Some(input), ..Case::default() }).collect();
        if cases.is_empty() {
            cases.push(Case::default());
        }
        let (places, runner) = (places.clone(), runner.clone());
        let mut workload = Self {
            spec: spec.clone(),
            cases,
            key: store.digest(key.clone()),
            own_key: store.digest(key),
            identity,
            files,
            places,
            runner,
            is_for_others: false,
            volume,
            compiled_by: None,
            generic_times: Arc::default(),
        };
        if let Some(compile) = &spec.compiled_by {
            // Its own name keeps its folders apart from those of the workload that times the compiling.
            let compile =
                WorkloadSpec { name: format!("{}, for its programs", compile.name), ..*compile.clone() };
            workload.follow(Self::resolve(&compile, &workload.places, (programs, &workload.runner), store)?);
        }
        Ok(workload)
    }

    fn follow(&mut self, compile: Self) {
        self.key = Key::new("program").with(&self.key).with(&compile.key).digest();
        self.cases.clone_from(&compile.cases);
        self.files.extend(compile.files.clone());
        self.compiled_by = Some(compile.into());
    }

    /// Has its steps taken again whenever `input` changes.
    pub fn depend_on(&mut self, input: &Digest) {
        self.key = Key::new("further").with(&self.key).with(input).digest();
        self.compiled_by.iter_mut().for_each(|compile| compile.depend_on(input));
    }

    /// A step that runs `variant`. Two installs may have the same launcher, so its place counts too.
    fn step<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        variant: &Variant,
        store: &Store,
        make: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Step<T>> {
        match key.with(&variant.digest) {
            key if self.is_for_others => store.current_step(key.with(&variant.paths()), make),
            key => store.quiet_step(key, make),
        }
    }

    /// Whether it runs what the subject compiled, and not the subject.
    pub fn is_program(&self) -> bool {
        self.compiled_by.is_some()
    }

    /// For a program: the folder into which `variant` compiled case number `index`.
    pub fn emitted(&self, index: usize, variant: &Variant, store: &Store) -> Result<Option<PathBuf>> {
        let Some(compile) = &self.compiled_by else { return Ok(None) };
        let step = self.step(Key::new("emit").with(&compile.key).with(&index), variant, store, |folder| {
            let run = compile.run(index, variant, store, Conditions::default())?.expected()?;
            files::rename(&run.folder.join("out"), &folder.join("out"))
        })?;
        Ok(Some(step.folder.join("out")))
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Makes each test file one case.
    pub fn use_harnesses(&mut self, harnesses: Vec<Harness>, store: &Store) {
        let tests = store.digest(Key::new("tests").with(&harnesses));
        self.own_key = Key::new("tests").with(&self.own_key).with(&tests).digest();
        self.depend_on(&tests);
        self.cases =
            harnesses.into_iter().map(|harness| Case { harness: Some(harness), ..Case::default() }).collect();
    }

    /// Runs `setup` for each case, with the generic build. A self-compilation needs the source and its identity.
    pub fn set_up(
        &mut self,
        generic: &Variant,
        source: Option<(&Source, &Digest)>,
        store: &Store,
    ) -> Result<()> {
        self.generic_times = Arc::default();
        if !generic.tree.starts_with(store.path("steps")) {
            self.depend_on(&generic.surroundings());
        }
        if let Some(mut compile) = self.compiled_by.take() {
            compile.set_up(generic, source, store)?;
            self.follow(*compile);
        }
        let source = self.spec.self_compile.as_ref().map(|_| {
            source
                .ok_or_else(|| self.spec.origin.at("self-compile").error("this needs a recipe with a source"))
        });
        let source = source.transpose()?;
        if self.spec.setup.is_none() && source.is_none() {
            return Ok(());
        }
        let key = Key::new("setup")
            .with(&self.key)
            .with(&generic.digest)
            .with(&source.map(|(_, identity)| identity));
        let name = format!("set up {}", self.name());
        let step = store.step(&name, key, |folder, log| {
            for (index, case) in self.cases.iter().enumerate() {
                let data = folder.join(index.to_string());
                files::create_folder(&data)?;
                source.iter().try_for_each(|(source, _)| self.copy_source(source, &data))?;
                let Some(setup) = &self.spec.setup else { continue };
                let case = Case { data: Some(data.clone()), ..case.clone() };
                let places = self.places_for(&case, generic, &[], store)?;
                let cmd = self.command(
                    setup.words(),
                    &places,
                    generic,
                    if source.is_some() { &data } else { &self.spec.folder },
                );
                cmd.logged(log).map_err(|error| error.during(format!("could not {name}")))?;
            }
            Ok(())
        })?;
        for (index, case) in self.cases.iter_mut().enumerate() {
            case.data = Some(step.folder.join(index.to_string()));
        }
        self.key = step.key;
        Ok(())
    }

    /// The copy lacks what the user's own build left, with which a build tool would skip the work.
    fn copy_source(&self, source: &Source, to: &Path) -> Result<()> {
        let mut listing = Listing::of(&source.root, &|_| true)?;
        if source.fetched.is_none() && !self.spec.run.words()[0].starts_with("{bin") {
            let is_object = |file: &PathBuf| Binary::read(&source.root.join(file)).is_none();
            let made = listing
                .leftovers(&source.root)
                .into_iter()
                .filter(is_object)
                .chain(self.spec.self_compile.clone());
            listing = listing.without(&made.collect::<Vec<_>>());
        }
        listing.copy_to(to, None)
    }

    /// Whether its time is the subject's own, so that it can be raced or benchmarked.
    pub fn is_timed(&self) -> bool {
        !self.spec.is_cargo_test()
    }

    pub fn is_emulated(&self) -> bool {
        self.runner.is_emulated
    }

    /// Whether it would get in another run's way.
    pub fn is_serial(&self) -> bool {
        let spec = &self.spec;
        let shares_files = spec.shared_output().is_some() || spec.outputs.iter().flatten().next().is_some();
        spec.serial || spec.server.is_some() || spec.is_cargo_test() || shares_files
    }

    /// The workload, and the input where it has several.
    fn describe(&self, index: usize) -> String {
        match &self.cases[index].input {
            Some(input) => format!("workload `{}` on {}", self.name(), files::name_of(input)),
            None => format!("workload `{}`", self.name()),
        }
    }
}
