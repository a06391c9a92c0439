//! Finding the files that a command writes with no word of where, such as `a.out` or `NAME.class`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Conditions, Workload, inputs};
use crate::builder::Variant;
use crate::error::Result;
use crate::source::is_source_folder;
use crate::store::{Store, files};

/// The search goes nearest first, and takes up no further folder after this many entries.
const MOST_SEARCHED: usize = 20_000;
/// File times may lag the clock by this much.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// For each case, the files outside its own folders that the generic build writes on every run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Written(pub Vec<Vec<PathBuf>>);

impl Written {
    pub fn of(&self, index: usize) -> &[PathBuf] {
        self.0.get(index).map_or(&[], Vec::as_slice)
    }

    pub fn any(&self) -> bool {
        self.0.iter().any(|files| !files.is_empty())
    }
}

impl Workload {
    /// Every case has run `since` then. If files have changed nearby, each runs once more, alone, to
    /// show which are its own. So a cache, which only a first run fills, is not taken for output.
    pub(super) fn written(&self, since: SystemTime, generic: &Variant, store: &Store) -> Result<Written> {
        let stem = |file: &Path| files::name_of(file).split('.').next().map(String::from);
        let inputs = self.cases.iter().filter_map(|case| case.input.as_deref());
        let stems: BTreeSet<_> = inputs.map(stem).collect();
        // A file that is named after one input is not looked at for the thousands of others.
        let mut suspects = BTreeMap::<_, Vec<_>>::new();
        for file in self.changed_nearby(since) {
            suspects.entry(stem(&file).filter(|_| stems.contains(&stem(&file)))).or_default().push(file);
        }
        if suspects.is_empty() {
            return Ok(Written::default());
        }
        let each = self.for_each_case_where(true, |index| {
            let groups = BTreeSet::from([None, self.cases[index].input.as_deref().and_then(stem)]);
            let watch: Vec<_> =
                groups.iter().flat_map(|group| suspects.get(group)).flatten().cloned().collect();
            let run = self.checked_run(
                index,
                generic,
                store,
                Conditions { watch: &watch, ..Conditions::default() },
            )?;
            Ok(watch
                .iter()
                .filter(|file| run.written_elsewhere.values().any(|own| own == *file))
                .cloned()
                .collect())
        });
        each.map(Written)
    }

    /// Looks beside its inputs and the files that it names, and below its own folder and those that it names.
    fn changed_nearby(&self, since: SystemTime) -> BTreeSet<PathBuf> {
        let inputs: BTreeSet<_> = self.cases.iter().filter_map(|case| case.input.as_deref()).collect();
        let named = inputs::named_paths(&self.spec, &self.places).flat_map(std::fs::canonicalize);
        let (named_folders, named_files): (Vec<_>, Vec<_>) = named.partition(|path| path.is_dir());
        let beside = named_files.iter().map(PathBuf::as_path).chain(inputs.iter().copied());
        let beside: BTreeSet<_> = beside.filter_map(Path::parent).collect();
        let below = named_folders.into_iter().map(|folder| (!self.spec.folder.starts_with(&folder), folder));
        let mut queue: VecDeque<_> = [(true, self.spec.folder.clone())].into_iter().chain(below).collect();
        queue.extend(beside.into_iter().map(|folder| (false, folder.into())));

        let (mut changed, mut seen, mut count) = (BTreeSet::new(), BTreeSet::new(), 0);
        let mut starts = queue.len();
        while let Some((is_deep, folder)) = queue.pop_front().filter(|_| starts > 0 || count < MOST_SEARCHED)
        {
            starts = starts.saturating_sub(1);
            let entries = seen.insert(folder.clone()).then(|| folder.read_dir().ok()).flatten();
            for entry in entries.into_iter().flatten().flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                count += 1;
                if kind.is_dir() && is_deep && is_source_folder(&path) {
                    queue.push_back((true, path));
                } else if kind.is_file()
                    && !inputs.contains(path.as_path())
                    && path.to_str().is_some()
                    && files::stamp(&path).is_some_and(|stamp| files::changed_at(&stamp) + TICK >= since)
                {
                    changed.insert(path);
                }
            }
        }
        changed
    }
}
