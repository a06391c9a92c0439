//! The files that a workload writes outside its run's folders, such as `a.out` or `NAME.class`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::parallel::in_turn;
use super::parts::{Kind, Parts, differing};
use super::rules::Rules;
use super::{Conditions, Workload, inputs};
use crate::builder::Variant;
use crate::error::Result;
use crate::process::own_output_files;
use crate::source::is_source_folder;
use crate::store::{Digest, Store, files};

/// The search goes nearest first, and takes up no further folder after this many entries.
const MOST_SEARCHED: usize = 20_000;
/// Past this many files times cases, a case is watched only for files like its own, and like the first case's.
const MOST_WATCHED: usize = 1_000_000;
const MOST_OF_A_KIND: usize = 64;

/// File times may lag the clock by this much.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// The files outside a run's own folders that the generic build writes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Written {
    /// For each case: those that every run writes anew.
    pub outputs: Vec<Vec<PathBuf>>,
    /// Those that each run makes longer.
    pub logs: BTreeSet<PathBuf>,
    /// Those that one run leaves different from another, be it of the same case or not.
    pub changing: BTreeSet<PathBuf>,
    /// How the latest run to write each file left it.
    #[serde(skip)]
    latest: BTreeMap<PathBuf, Digest>,
}

impl Written {
    pub fn of(&self, index: usize) -> &[PathBuf] {
        self.outputs.get(index).map_or(&[], Vec::as_slice)
    }

    /// Whether only a run with no other beside it shows which files are its own.
    pub fn needs_turns(&self) -> bool {
        !self.changing.is_empty() || self.outputs.iter().any(|files| !files.is_empty())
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

    /// Those to watch in the run of a case with this `input`, one of so many `cases`. `first` are the
    /// first case's outputs.
    fn watched(&self, input: Option<&Path>, cases: usize, first: Option<&Vec<PathBuf>>) -> Vec<PathBuf> {
        let files: BTreeSet<_> = match first.zip(input) {
            Some((first, input)) if self.by_path.len() * cases > MOST_WATCHED => {
                self.named_after(input).chain(first.iter().take(MOST_OF_A_KIND)).collect()
            }
            _ => self.by_path.iter().collect(),
        };
        files.into_iter().cloned().collect()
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
    /// Every case has run `since` then. If files have changed, the cases run again, alone, to
    /// show which are whose. So a cache, which only a first run fills, is not taken for output.
    pub(super) fn written(&self, since: SystemTime, generic: &Variant, store: &Store) -> Result<Written> {
        let (suspects, mut written) = (self.suspects(since, generic)?, Written::default());
        for (index, case) in self.cases.iter().enumerate() {
            let watch = suspects.watched(case.input.as_deref(), self.cases.len(), written.outputs.first());
            in_turn(!watch.is_empty(), || self.watch_case(index, &watch, &mut written, generic, store))?;
        }
        let outputs: BTreeSet<_> = written.outputs.iter().flatten().collect();
        match suspects.by_path.iter().find(|file| !outputs.contains(file)) {
            Some(file) if self.spec.outputs.is_some() => Err(self.spec.origin.at("outputs").error(format!(
                "not every run of workload `{}` writes {} anew, so a build that fails to write it would pass\n\
                 Remove it in a `before` command, or leave it out of `outputs`.",
                self.name(),
                file.display()
            ))),
            _ => Ok(written),
        }
    }

    /// Enters those of `watch` that case number `index` writes. Its outputs are those that it writes
    /// again straight away, and does not make longer each time as it would a log.
    fn watch_case(
        &self,
        index: usize,
        watch: &[PathBuf],
        written: &mut Written,
        generic: &Variant,
        store: &Store,
    ) -> Result<()> {
        let attempt = |index: usize, watch: &[PathBuf]| -> Result<BTreeMap<PathBuf, (u64, Digest)>> {
            if watch.is_empty() {
                return Ok(BTreeMap::new());
            }
            let run =
                self.checked_run(index, generic, store, Conditions { watch, ..Conditions::default() })?;
            let look = |file: PathBuf| Ok((file.clone(), (files::size(&file)?, Digest::of_file(&file)?)));
            run.files_written_elsewhere().into_iter().filter(|file| watch.contains(file)).map(look).collect()
        };
        let first = attempt(index, watch)?;
        let second = attempt(index, &Vec::from_iter(first.keys().cloned()))?;
        // An output that holds a time or an id may be longer once by chance.
        let grown = second.iter().filter(|(file, (size, _))| *size > first[*file].0);
        let third = attempt(index, &Vec::from_iter(grown.map(|(file, _)| file.clone())))?;
        let is_log = |file: &PathBuf| third.get(file).is_some_and(|(size, _)| *size > second[file].0);
        let (logs, outputs): (Vec<_>, Vec<_>) = second.keys().cloned().partition(is_log);
        written.outputs.push(outputs);
        written.logs.extend(logs);
        for (file, (_, digest)) in &second {
            let earlier = written.latest.insert(file.clone(), digest.clone());
            if first[file].1 != *digest || earlier.is_some_and(|earlier| earlier != *digest) {
                written.changing.insert(file.clone());
            }
        }
        // A file that was written once is either put right after each other case, or the user just saved it.
        let is_open = |file: &&PathBuf| !second.contains_key(*file) && !written.changing.contains(*file);
        let once = Vec::from_iter(first.keys().filter(is_open).cloned());
        attempt(index.checked_sub(1).unwrap_or(self.cases.len() - 1), &once)?;
        let again = attempt(index, &once)?.into_iter().filter(|(file, seen)| first[file] == *seen);
        written.changing.extend(again.map(|(file, _)| file));
        Ok(())
    }

    /// Compares the files that have changed `since` the generic build's runs, though it does not write them
    /// each time. A program that leaves a right file alone shows its fault only in turns with that build.
    pub(super) fn check_other_files(
        &self,
        (written, since): (&Written, SystemTime),
        [variant, generic]: [&Variant; 2],
        rules: &[Rules; 2],
        store: &Store,
    ) -> Result<()> {
        let known: BTreeSet<_> = written.outputs.iter().flatten().chain(&written.logs).collect();
        let changed = self.suspects(since, generic)?.by_path.into_iter();
        let suspects = Suspects::new(changed.filter(|file| !known.contains(file)).collect());
        for (index, case) in self.cases.iter().enumerate() {
            let watch = &suspects.watched(case.input.as_deref(), self.cases.len(), Some(&Vec::new()));
            if watch.is_empty() {
                continue;
            }
            let files_of = |variant: &Variant, rules: &Rules| -> Result<Parts> {
                let run =
                    self.checked_run(index, variant, store, Conditions { watch, ..Conditions::default() })?;
                let mut parts = run.parts(rules)?;
                parts.retain(|part, _| {
                    run.written_elsewhere.get(part).is_some_and(|(_, file)| watch.contains(file))
                });
                Ok(parts)
            };
            let round = || Ok([files_of(generic, &rules[1])?, files_of(variant, &rules[0])?]);
            in_turn(true, || {
                if round()?[1].is_empty() {
                    return Ok(());
                }
                // What another program writes meanwhile is not the same twice.
                let ([theirs, ours], [theirs_again, ours_again]) = (round()?, round()?);
                let repeats = |part: &String| {
                    theirs.get(part) == theirs_again.get(part) && ours.get(part) == ours_again.get(part)
                };
                let found = differing(&theirs, &ours).into_iter().find(|(part, _)| repeats(part));
                found.map_or(Ok(()), |(part, kind)| {
                    let shown = [&theirs, &ours].map(|parts| match parts.get(&part) {
                        Some(file) => format!(
                            "writes it with mode {:o} and digest {}",
                            file.mode.unwrap_or_default(),
                            file.digest.short()
                        ),
                        None => "does not write it".into(),
                    });
                    Err(self.difference(index, (&part, kind), &variant.name, &shown))
                })
            })?;
        }
        Ok(())
    }

    /// A watched file's name in messages, and its kind.
    pub(super) fn part_of(&self, file: &Path) -> (String, Kind) {
        let name = format!("the file `{}`", file.strip_prefix(&self.spec.folder).unwrap_or(file).display());
        (name, if self.spec.outputs.is_some() { Kind::Listed } else { Kind::Found })
    }

    /// The files that `outputs` names, or else those nearby that have changed `since` then.
    fn suspects(&self, since: SystemTime, generic: &Variant) -> Result<Suspects> {
        let spec = &self.spec;
        let mut found = BTreeSet::new();
        match &spec.outputs {
            _ if !self.compares_output() || spec.server.is_some() || spec.self_compile.is_some() => {}
            None => found = self.changed_nearby(since),
            Some(patterns) => {
                let mut seen = BTreeSet::new();
                for places in self.cases.iter().map(|case| self.places_of(case, generic, &[])) {
                    if seen.insert(places.fill_words(patterns)) {
                        found.extend(inputs::expand(spec, "outputs", patterns, &places)?);
                    }
                }
            }
        }
        Ok(Suspects::new(found))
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
