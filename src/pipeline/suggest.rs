//! Training work that a project already has: its benchmarks, examples and tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::source::is_source_folder;
use crate::store::files;

/// How the names of such folders begin, those that are most like real use first.
const FOLDERS: [&str; 8] = ["bench", "perf", "example", "sample", "demo", "corpus", "test", "fixture"];
/// Files that are there to build, describe or check the inputs.
const BESIDE_INPUTS: [&str; 28] = [
    "a", "ac", "am", "bat", "build", "cmake", "d", "err", "exp", "expect", "expected", "golden", "h", "hpp",
    "in", "lock", "log", "md", "mk", "o", "out", "rs", "rst", "sh", "snap", "stderr", "stdout", "toml",
];
/// These are inputs to a compiler of their language, and more often the tests themselves.
const DOUBTFUL: [&str; 5] = ["c", "cc", "cpp", "py", "txt"];
const MOST_ENTRIES: usize = 50_000;

/// A workload that is worth trying.
pub struct Suggestion {
    /// With the largest of its inputs, for a flag.
    pub command: String,
    /// A pattern for all of them, for a recipe.
    pub inputs: Option<String>,
}

/// Up to three for the source at `root`, the most promising first. `shown` is how a command would spell that folder.
pub fn training(root: &Path, shown: &Path) -> Vec<Suggestion> {
    let kind_of =
        |name: &Path| FOLDERS.iter().position(|start| files::name_of(name).to_lowercase().starts_with(start));
    let entries = WalkDir::new(root).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_type().is_dir() || is_source_folder(entry.path())
    });
    let (mut groups, mut starts_binary) = (BTreeMap::<_, Vec<(u64, PathBuf)>>::new(), false);
    for entry in entries.flatten().take(MOST_ENTRIES).filter(|entry| entry.file_type().is_file()) {
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let Some(ending) = name.extension().and_then(|ending| ending.to_str()) else { continue };
        let folders = name.ancestors().skip(1).filter(|folder| folder.components().count() <= 3);
        let Some((kind, folder)) = folders.filter_map(|folder| Some((kind_of(folder)?, folder))).last()
        else {
            continue;
        };
        if ending == "rs" && folder.ends_with("tests") && !starts_binary {
            starts_binary =
                std::fs::read_to_string(entry.path()).is_ok_and(|text| text.contains("CARGO_BIN_EXE_"));
        } else if !BESIDE_INPUTS.contains(&ending.to_lowercase().as_str()) {
            let size = entry.metadata().map_or(0, |facts| facts.len());
            groups
                .entry((kind, folder.to_path_buf(), ending.to_string()))
                .or_default()
                .push((size, name.into()));
        }
    }
    // The project's own kind of input is most likely the one that it has most of.
    let mut counts = BTreeMap::<&str, usize>::new();
    groups.iter().for_each(|((_, _, ending), found)| *counts.entry(ending).or_default() += found.len());
    let weight = |(ending, count): &(&str, usize)| count * if DOUBTFUL.contains(ending) { 1 } else { 4 };
    let commonest = counts.into_iter().max_by_key(weight).map(|(ending, _)| ending);
    let own = groups.iter().filter(|((_, _, ending), _)| Some(ending.as_str()) == commonest);
    let suggestions = own.filter_map(|((_, folder, ending), found)| {
        let (largest, folder) = (files::text_of(shown.join(&found.iter().max()?.1)), files::text_of(folder));
        let inputs = shown.join(format!("{}/**/*.{}", globset::escape(&folder), globset::escape(ending)));
        Some(Suggestion {
            command: format!("{{bin}} {}", shell_words::quote(&largest)),
            inputs: Some(files::text_of(inputs)),
        })
    });
    let tests = starts_binary.then(|| Suggestion { command: "cargo test".into(), inputs: None });
    suggestions.take(3 - usize::from(starts_binary)).chain(tests).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn benchmarks_come_before_examples_and_what_is_no_input_is_passed_over() {
        let root = tempfile::tempdir().unwrap();
        let all = [
            ("src/big.lox", "12345"),
            ("Examples/a b.lox", "123"),
            ("Examples/c.lox", "1"),
            ("Examples/README.md", "12345"),
            ("benches/fib.lox", ""),
            ("benches/run.py", ""),
            ("tests/cli.rs", "env!(\"CARGO_BIN_EXE_lox\")"),
        ];
        all.iter().for_each(|(name, text)| files::write(&root.path().join(name), text).unwrap());
        let found = training(root.path(), "".as_ref());
        let commands: Vec<_> = found.iter().map(|own| own.command.as_str()).collect();
        assert_eq!(commands, ["{bin} benches/fib.lox", "{bin} 'Examples/a b.lox'", "cargo test"]);
        assert_eq!(found[1].inputs.as_deref(), Some("Examples/**/*.lox"));
    }
}
