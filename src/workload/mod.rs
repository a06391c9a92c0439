//! Workloads: commands, corpora, generated inputs and output checks.

mod check;
mod generate;
mod inputs;
mod parallel;
mod run;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use check::Checked;
pub use parallel::for_each_workload;
pub use run::Conditions;
use run::Run;

use crate::builder::{Harness, Variant};
use crate::error::Result;
use crate::recipe::{Places, WorkloadSpec};
use crate::source::{self, Source};
use crate::store::{Digest, Key, Store, files};

/// A workload whose inputs have been found.
#[derive(Clone, Debug)]
pub struct Workload {
    pub spec: WorkloadSpec,
    /// One run each.
    pub cases: Vec<Case>,
    /// Over all that its runs depend on, except the variant.
    pub key: Digest,
    /// The files that it reads.
    pub files: BTreeSet<PathBuf>,
    /// `{source}` and the corpora.
    places: Places,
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
        programs: &[PathBuf],
        store: &Store,
    ) -> Result<Self> {
        inputs::check_commands(spec, places, programs)?;
        let mut inputs = inputs::expand(spec, "inputs", &spec.inputs, places)?;
        if let Some(generate) = &spec.generate {
            inputs.extend(generate::files(spec, generate, store)?);
        }
        let mut files: BTreeSet<_> = inputs.iter().cloned().collect();
        files.extend(inputs::expand(spec, "depends", &spec.depends, places)?);
        files.extend(inputs::named_files(spec, places)?);
        let mut key = Key::new("workload").with(spec).with(&inputs).with(&inputs::filled_words(spec, places));
        for file in &files {
            key = key.with(&Digest::of_file(file)?);
        }
        let mut cases: Vec<_> =
            inputs.into_iter().map(|input| Case { input: Some(input), ..Case::default() }).collect();
        if cases.is_empty() {
            cases.push(Case::default());
        }
        Ok(Self { spec: spec.clone(), cases, key: key.digest(), files, places: places.clone() })
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Makes each test file one case.
    pub fn use_harnesses(&mut self, harnesses: Vec<Harness>) {
        self.key = Key::new("tests").with(&self.key).with(&harnesses).digest();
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
                source.iter().try_for_each(|(source, _)| source::copy(&source.root, &data, &|_| true))?;
                let Some(setup) = &self.spec.setup else { continue };
                let case = Case { data: Some(data.clone()), ..case.clone() };
                let places = self.places_for(&case, generic);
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

    /// Whether its time is the subject's own, so that it can be raced or benchmarked.
    pub fn is_timed(&self) -> bool {
        !self.spec.is_cargo_test()
    }

    /// Whether it would get in another run's way.
    pub fn is_serial(&self) -> bool {
        self.spec.serial || self.spec.server.is_some() || self.spec.is_cargo_test()
    }

    /// The workload, and the input where it has several.
    fn describe(&self, index: usize) -> String {
        match &self.cases[index].input {
            Some(input) => format!("workload `{}` on {}", self.name(), files::name_of(input)),
            None => format!("workload `{}`", self.name()),
        }
    }
}
