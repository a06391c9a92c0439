//! Workloads: commands, corpora, generated inputs and output checks.

mod byproducts;
mod check;
mod deadline;
mod gate;
mod generate;
mod inputs;
mod parallel;
mod parts;
mod prepare;
mod rules;
mod run;
mod run_parts;
mod template;
mod timing;
mod written;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::builder::{Harness, Runner, Variant};
use crate::error::Result;
use crate::recipe::{Places, WorkloadSpec};
use crate::record::Volume;
use crate::store::{Digest, Key, Step, Store, files};

pub use byproducts::Byproducts;
pub use check::{Baseline, Checked};
pub use gate::output_gate;
pub use inputs::matching_files;
pub use parallel::for_each_workload;
pub use template::Template;
pub use timing::{Halt, Timing, remove_stalls};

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

    /// Whether its time is the subject's own, so that it can be raced or benchmarked.
    pub fn is_timed(&self) -> bool {
        !self.spec.is_cargo_test()
    }

    pub fn is_emulated(&self) -> bool {
        self.runner.is_emulated
    }

    /// How long the generic build took for each case. It is empty until that has been tried.
    pub fn generic_times(&self) -> &[Duration] {
        self.generic_times.get().map_or(&[], |times| &times.cases)
    }

    /// Whether it would get in another run's way.
    pub fn is_serial(&self) -> bool {
        let spec = &self.spec;
        let shares_files = spec.shared_output().is_some() || spec.outputs.iter().flatten().next().is_some();
        spec.serial || spec.server.is_some() || spec.is_cargo_test() || shares_files
    }

    /// The workload, and the input where it has several.
    pub fn describe(&self, index: usize) -> String {
        match &self.cases[index].input {
            Some(input) => format!("workload `{}` on {}", self.name(), files::name_of(input)),
            None => format!("workload `{}`", self.name()),
        }
    }
}

/// How long the generic build took for each case, with the commands around its run.
#[derive(Debug)]
struct GenericTimes {
    pub generic: Digest,
    pub cases: Vec<Duration>,
}

/// What a run is for, beyond its output and its time.
#[derive(Clone, Copy, Default)]
pub struct Conditions<'a> {
    /// Sends an instrumented variant's counts somewhere.
    pub collect: &'a [(String, String)],
    /// Gives the run the time of an instrumented one, though it needs no `collect`.
    pub is_instrumented: bool,
    /// Costs a millisecond, so timed runs go without.
    pub exact_memory: bool,
    /// Files outside the run's folders that are output if it writes them.
    pub watch: &'a [PathBuf],
}
