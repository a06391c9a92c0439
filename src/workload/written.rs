//! Finding the files that a command writes with no word of where, such as `a.out` or `NAME.class`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::parallel::in_turn;
use super::{Conditions, Workload, inputs};
use crate::builder::Variant;
use crate::error::Result;
use crate::process::own_output_files;
use crate::source::is_source_folder;
use crate::store::{Store, files};

/// The search goes nearest first, and takes up no further folder after this many entries.
const MOST_SEARCHED: usize = 20_000;
/// Past this many files times cases, a case is watched only for files like its own, and like the first case's.
const MOST_WATCHED: usize = 1_000_000;
const MOST_OF_A_KIND: usize = 64;

/// File times may lag the clock by this much.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// The files outside a run's own folders that the generic build writes each time.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Written {
    /// For each case.
    pub outputs: Vec<Vec<PathBuf>>,
    pub logs: BTreeSet<PathBuf>,
}

impl Written {
    pub fn of(&self, index: usize) -> &[PathBuf] {
        self.outputs.get(index).map_or(&[], Vec::as_slice)
    }

    pub fn any(&self) -> bool {
        self.outputs.iter().any(|files| !files.is_empty())
    }
}

/// Files that changed while a workload ran.
struct Suspects {
    by_path: BTreeSet<PathBuf>,
    by_name: BTreeSet<(String, PathBuf)>,
}

impl Suspects {
    fn new(by_path: BTreeSet<PathBuf>) -> Self {
        Self { by_name: by_path.iter().map(|file| (files::name_of(file), file.clone())).collect(), by_path }
    }

    /// Those whose names begin as that of `input` does: beside it, and anywhere.
    fn named_after(&self, input: &Path) -> impl Iterator<Item = &PathBuf> {
        let stem = files::text_of(input.file_stem().unwrap_or_default());
        let beside = self.by_path.range(input.with_file_name(&stem)..).take(MOST_OF_A_KIND);
        let anywhere = self.by_name.range((stem.clone(), PathBuf::new())..).take(MOST_OF_A_KIND);
        beside
            .chain(anywhere.map(|(_, file)| file))
            .filter(move |file| files::name_of(file).starts_with(&stem))
    }
}

impl Workload {
    /// Every case has run `since` then. If files have changed nearby, the cases run again, alone, to
    /// show which are whose. So a cache, which only a first run fills, is not taken for output.
    pub(super) fn written(&self, since: SystemTime, generic: &Variant, store: &Store) -> Result<Written> {
        let (suspects, mut written) = (Suspects::new(self.changed_nearby(since)), Written::default());
        if suspects.by_path.is_empty() {
            return Ok(written);
        }
        for (index, case) in self.cases.iter().enumerate() {
            let watch = match (written.outputs.first(), &case.input) {
                (Some(first), Some(input)) if suspects.by_path.len() * self.cases.len() > MOST_WATCHED => {
                    suspects.named_after(input).chain(first.iter().take(MOST_OF_A_KIND)).cloned().collect()
                }
                _ => suspects.by_path.clone(),
            };
            let (outputs, logs) = match watch.is_empty() {
                true => Default::default(),
                false => in_turn(true, || self.rewritten(index, &Vec::from_iter(watch), generic, store))?,
            };
            written.outputs.push(outputs);
            written.logs.extend(logs);
        }
        Ok(written)
    }

    /// Those of `watch` that case number `index` writes anew, and those that it makes longer twice over.
    fn rewritten(
        &self,
        index: usize,
        watch: &[PathBuf],
        generic: &Variant,
        store: &Store,
    ) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let size = |file: &PathBuf| file.metadata().map_or(u64::MAX, |facts| facts.len());
        let attempt = || -> Result<(Vec<_>, Vec<_>)> {
            let before: BTreeMap<_, _> = watch.iter().map(|file| (file, size(file))).collect();
            let run =
                self.checked_run(index, generic, store, Conditions { watch, ..Conditions::default() })?;
            let written = run.written_elsewhere.values().filter(|file| before.contains_key(file));
            Ok(written.cloned().partition(|file| size(file) <= before[file]))
        };
        let (steady, grown) = attempt()?;
        if grown.is_empty() { Ok((steady, grown)) } else { attempt() }
    }

    /// Looks beside its inputs and the files that it names, and below its own folder, `{data}` and those that it names.
    fn changed_nearby(&self, since: SystemTime) -> BTreeSet<PathBuf> {
        let inputs = self.cases.iter().filter_map(|case| case.input.as_deref());
        let named = inputs::named_paths(&self.spec, &self.places).flat_map(std::fs::canonicalize);
        let (named_folders, named_files): (Vec<_>, Vec<_>) = named.partition(|path| path.is_dir());
        let beside = named_files.iter().map(PathBuf::as_path).chain(inputs);
        let beside: BTreeSet<_> = beside.filter_map(Path::parent).collect();
        let below = named_folders.into_iter().map(|folder| (!self.spec.folder.starts_with(&folder), folder));
        let mut queue: VecDeque<_> = [(true, self.spec.folder.clone())].into_iter().chain(below).collect();
        queue.extend(self.cases.iter().filter_map(|case| Some((true, case.data.clone()?))));
        queue.extend(beside.into_iter().map(|folder| (false, folder.into())));

        let (mut changed, mut seen, mut count) = (BTreeSet::new(), BTreeSet::new(), 0);
        let mut starts = queue.len();
        while let Some((is_deep, folder)) = queue.pop_front().filter(|_| starts > 0 || count < MOST_SEARCHED)
        {
            starts = starts.saturating_sub(1);
            let entries = seen.insert((is_deep, folder.clone())).then(|| folder.read_dir().ok()).flatten();
            for entry in entries.into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                count += 1;
                if kind.is_dir() && is_deep && is_source_folder(&path) {
                    queue.push_back((true, path));
                } else if kind.is_file()
                    && path.to_str().is_some()
                    && files::stamp(&path).is_some_and(|stamp| files::changed_at(&stamp) >= since)
                {
                    changed.insert(path);
                }
            }
        }
        &changed - &own_output_files().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_thousands_of_files_a_few_are_named_after_an_input() {
        let files =
            (0..5000).flat_map(|number| [format!("/{number}/main.o"), format!("/out/t{number}-min.js")]);
        let suspects = Suspects::new(files.map(PathBuf::from).collect());
        for (input, output) in [("/4321/main.c", "/4321/main.o"), ("/src/t4.js", "/out/t4-min.js")] {
            let found: Vec<_> = suspects.named_after(input.as_ref()).collect();
            assert!(found.contains(&&output.into()) && found.len() <= 2 * MOST_OF_A_KIND, "{input}");
        }
    }
}
