//! The cache of compiles and links. A call is kept under its command, and under the state of all that
//! the tool said it read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::arguments::{fit_on_a_line, named_paths};
use super::caller::Caller;
use super::compiler::Compiler;
use super::inputs::{Inputs, names_time};
use super::relink::key_of;
use super::setup::Shims;
use crate::error::{At, Result};
use crate::store::{Digest, Key, Step, files};

/// The variables that compilers and linkers obey.
pub const VARIABLES: &str = "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH \
    LDEMULATION GNUTARGET GCC_EXEC_PREFIX COMPILER_PATH CCC_OVERRIDE_OPTIONS";
/// With one of these, a tool reads or writes files that no list names.
const UNLISTED: &str = "-save-temps --save-temps -gsplit-dwarf --coverage -ftest-coverage -fprofile-arcs -fstack-usage \
    -fcallgraph-info -fdump- -fmodule -fdeps- -ftime-trace -fsave-optimization-record -fprofile-use -fprofile-instr-use \
    -fbranch-probabilities -fauto-profile -B";

/// A finished call. Its step holds its outputs, by their number.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Kept<T> {
    outputs: Vec<PathBuf>,
    printed: [String; 2],
    /// Over the paths of the store and the project, if the outputs hold one of them.
    place: Option<Digest>,
    pub facts: T,
}

/// One run of a compiler or a linker, which may not be needed.
pub(super) struct Call<'a> {
    shims: &'a Shims<'a>,
    key: Key,
    /// The files that its arguments name, and their stamps before it ran.
    named: BTreeMap<PathBuf, Option<files::Stamp>>,
    /// Whether its arguments put a path into what it makes.
    embeds_path: bool,
    can_be_reused: bool,
    began: SystemTime,
    pub scratch: tempfile::TempDir,
    pub printed: [String; 2],
}

impl<'a> Call<'a> {
    /// `given` is what the build asked for, and `added` all else that shapes the result.
    pub fn new(
        shims: &'a Shims<'a>,
        caller: &Caller,
        compiler: &Compiler,
        given: &[String],
        added: &impl Serialize,
    ) -> Result<Self> {
        let variables: Vec<_> = VARIABLES.split_whitespace().map(|name| caller.variable(name)).collect();
        let processor =
            given.iter().any(|word| word.ends_with("=native")).then(|| crate::process::machine().cpu);
        let key = Key::new("call").with(&compiler.identity).with(&caller.folder).with(&variables);
        let time = given.iter().any(|word| names_time(word.as_bytes())).then_some(shims.time);
        let (aliases, tmp) = (&shims.store.aliases, shims.root.join("tmp"));
        let embeds = |word: &String| {
            aliases.names_project(word) || word.starts_with("-D") && aliases.hide(word) != *word
        };
        let is_unlisted = |word: &String| UNLISTED.split_whitespace().any(|start| word.starts_with(start));
        Ok(Self {
            shims,
            key: key.with(given).with(added).with(&processor).with(&time),
            named: named_paths(given, &caller.folder)
                .map(|path| (path.clone(), files::stamp(&path)))
                .collect(),
            embeds_path: given.iter().any(embeds),
            can_be_reused: !given.iter().any(is_unlisted),
            began: SystemTime::now(),
            scratch: tempfile::tempdir_in(&tmp).at("create a folder in", &tmp)?,
            printed: Default::default(),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The same call as an earlier one, if all that it read then is unchanged.
    pub fn earlier<T: DeserializeOwned>(&self) -> Option<(Digest, Inputs, Step<Kept<T>>)> {
        let inputs: Inputs =
            self.shims.store.finished(self.key.clone()).filter(|_| self.can_be_reused)?.facts;
        let state = self.state(&inputs);
        Some((state.clone(), inputs, find(self.shims, &state)?))
    }

    fn state(&self, inputs: &Inputs) -> Digest {
        let Shims { reader, store, .. } = self.shims;
        let time = inputs.uses_time.then_some(self.shims.time);
        store.digest(reader.state(self.key.clone(), inputs, store).with(&time))
    }

    /// Runs the tool. Its standard output and standard error are then in the files of those names.
    pub fn run(&self, caller: &mut Caller, tool: &[String], args: &[String]) -> Result<i32> {
        let words = [tool, &fit_on_a_line(args, &self.path("arguments"))?].concat();
        caller.run(&words, [&self.path("stdout"), &self.path("stderr")])
    }

    /// The named files that the tool wrote, and those that it left as they were.
    pub fn written_and_read(&self) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let present = self.named.keys().filter(|path| path.is_file()).cloned();
        present.partition(|path| files::stamp(path) != self.named[path])
    }

    /// Keeps the call with its `outputs`, and with what `fill` puts beside them.
    pub fn keep<T: Serialize + DeserializeOwned>(
        &self,
        inputs: &Inputs,
        outputs: BTreeSet<PathBuf>,
        fill: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<(Digest, Step<Kept<T>>)> {
        let store = self.shims.store;
        // A file that changed meanwhile may have been read before or after.
        let is_older =
            |file: &PathBuf| files::stamp(file).is_some_and(|own| files::changed_at(&own) < self.began);
        let is_known = self.can_be_reused && !inputs.is_incomplete && inputs.files.iter().all(is_older);
        let mut state = self.state(inputs);
        if is_known {
            store.remember(self.key.clone(), inputs.clone())?;
        } else {
            let made = outputs.iter().map(|file| Digest::of_file(file)).collect::<Result<Vec<_>>>()?;
            state = Key::new("made").with(&state).with(&made).digest();
        }
        let own_path = regex::bytes::Regex::new(&regex::escape(store.aliases.paths()[0])).expect("escaped");
        if find::<T>(self.shims, &state).is_none() {
            store.forget(key_of(&state))?;
        }
        let step = store.quiet_step(key_of(&state), |folder| {
            let mut holds_path = self.embeds_path;
            for (number, output) in outputs.iter().enumerate() {
                files::copy(&files::real_path(output)?, &folder.join(number.to_string()))?;
                holds_path = holds_path || files::find(output, &own_path)?.is_some();
            }
            let (printed, place) = (self.printed.clone(), holds_path.then(|| place(self.shims)));
            Ok(Kept { outputs: outputs.into_iter().collect(), printed, place, facts: fill(folder)? })
        })?;
        Ok((state, step))
    }
}

fn place(shims: &Shims<'_>) -> Digest {
    Key::new("place").with(&shims.store.aliases.paths()).digest()
}

pub(super) fn find<T: DeserializeOwned>(shims: &Shims<'_>, state: &Digest) -> Option<Step<Kept<T>>> {
    let step: Step<Kept<T>> = shims.store.finished(key_of(state))?;
    step.facts.place.iter().all(|then| *then == place(shims)).then_some(step)
}

impl<T> Step<Kept<T>> {
    /// Where it keeps this one of its outputs.
    pub(super) fn copy_of(&self, output: &Path) -> Option<PathBuf> {
        Some(self.folder.join(self.facts.outputs.iter().position(|own| own == output)?.to_string()))
    }
}

/// Does what the call did.
pub(super) fn replay<T>(step: &Step<Kept<T>>, caller: &mut Caller) -> Result<()> {
    for (number, output) in step.facts.outputs.iter().enumerate() {
        put(&step.folder.join(number.to_string()), output)?;
    }
    print(&step.facts.printed, caller);
    Ok(())
}

pub(super) fn print([stdout, stderr]: &[String; 2], caller: &mut Caller) {
    caller.stdout += stdout;
    caller.stderr += stderr;
}

/// Copies a file as if it had just been made, since `make` goes by its time.
pub(super) fn put(from: &Path, to: &Path) -> Result<()> {
    files::copy(from, to)?;
    let now = nix::sys::time::TimeSpec::UTIME_NOW;
    nix::sys::stat::futimens(File::open(to).at("open", to)?, &now, &now).at("write", to)
}

pub(super) fn text_of(file: &Path) -> String {
    String::from_utf8_lossy_owned(std::fs::read(file).unwrap_or_default())
}
