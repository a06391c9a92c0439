//! Finding a workload's inputs, and running its `setup`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::generate::{self, Generated};
use super::{Case, Workload, inputs};
use crate::builder::{Runner, Variant};
use crate::error::Result;
use crate::recipe::{Places, WorkloadSpec};
use crate::source::{Listing, Source};
use crate::store::{Digest, Key, Store, files};
use crate::toolchain::elf::Binary;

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
}
