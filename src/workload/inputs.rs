//! Finding a workload's files, and its mistakes, before anything is built.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

use crate::builder::Variant;
use crate::error::Result;
use crate::recipe::{Origin, Places, WorkloadSpec};
use crate::source::is_source_folder;
use crate::store::{Digest, Key, Store, files};

const MOST_INPUTS: usize = 1_000_000;

/// Refuses a placeholder that would have no value, and a program that is not there.
pub(super) fn check_commands(spec: &WorkloadSpec, places: &Places, programs: &[PathBuf]) -> Result<()> {
    let any_variant = Variant {
        name: String::new(),
        tree: PathBuf::new(),
        programs: programs.into(),
        digest: Default::default(),
    };
    let mut for_setup = any_variant.places(places.clone());
    let fed = spec.compiled_by.as_deref().unwrap_or(spec);
    let has_inputs = !fed.inputs.is_empty() || fed.generate.is_some();
    for (name, _) in
        [("input", has_inputs), ("data", fed.setup.is_some())].into_iter().filter(|(_, given)| *given)
    {
        for_setup = for_setup.with(name, "");
    }
    let mut outputs = spec.outputs.iter().flatten();
    outputs.try_for_each(|text| {
        for_setup.check(text).map_err(|message| spec.origin.at("outputs").error(message))
    })?;
    let for_runs = for_setup.clone().with("out", "").with("scratch", "");
    let for_checks = for_runs.clone().with("stdout", "");
    for (key, command) in spec.commands() {
        let known = match key {
            "setup" => &for_setup,
            "check-command" => &for_checks,
            _ => &for_runs,
        };
        let blame = |message| spec.origin.at(key).error(message);
        command.words().iter().try_for_each(|word| known.check(word)).map_err(blame)?;
        let program = places.fill(&command.words()[0]);
        let is_known_now =
            !program.contains('{') && spec.self_compile.is_none() && !spec.env.contains_key("PATH");
        // A variant's own programs are first on PATH, and a C project's may not be known yet.
        let may_be_built = !program.contains('/')
            && (programs.is_empty() || programs.iter().any(|built| built.ends_with(&program)));
        if is_known_now
            && !may_be_built
            && which::which_in(&program, std::env::var_os("PATH"), &spec.folder).is_err()
        {
            return Err(blame(format!("there is no program `{program}`; the subject's own is `{{bin}}`")));
        }
    }
    let mut texts =
        spec.stdin.iter().map(|text| ("stdin", text)).chain(spec.env.values().map(|text| ("env", text)));
    texts.try_for_each(|(key, text)| {
        for_runs.check(text).map_err(|message| spec.origin.at(key).error(message))
    })
}

pub(super) fn expand(
    spec: &WorkloadSpec,
    key: &str,
    patterns: &[String],
    places: &Places,
) -> Result<Vec<PathBuf>> {
    matching_files(patterns, places, &spec.folder, &spec.origin.at(key))
}

/// The files that `patterns` match, in order of name within each.
pub fn matching_files(
    patterns: &[String],
    places: &Places,
    folder: &Path,
    origin: &Origin,
) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for (index, pattern) in patterns.iter().enumerate() {
        let blame = |message: String| origin.at(&index.to_string()).error(message);
        places.check(pattern).map_err(blame)?;
        let matches = matching(pattern.trim(), places, folder).map_err(|cause| blame(cause.to_string()))?;
        if matches.is_empty() {
            return Err(blame(format!("no file matches {}", folder.join(places.fill(pattern)).display())));
        }
        found.extend(matches);
        if found.len() > MOST_INPUTS {
            return Err(blame(format!("a workload may have at most {MOST_INPUTS} files")));
        }
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|file| seen.insert(file.clone()));
    Ok(found)
}

fn matching(pattern: &str, places: &Places, folder: &Path) -> Result<Vec<PathBuf>, globset::Error> {
    // Only what the user wrote is a pattern: a placeholder's value may hold any character.
    let parts: Vec<&str> = pattern.split('/').collect();
    let is_wild = |part: &&str| places.fill_with(part, |_| String::new()).contains(['*', '?', '[', '{']);
    let (fixed, wild) = parts.split_at(parts.iter().position(is_wild).unwrap_or(parts.len()));
    let literal = folder.join(places.fill(pattern));
    if wild.is_empty() || literal.is_file() {
        let place = literal.parent().and_then(|parent| files::real_path(parent).ok());
        return Ok(place
            .map(|place| place.join(files::name_of(&literal)))
            .filter(|file| file.is_file())
            .into_iter()
            .collect());
    }
    let base = files::real_path(
        &folder.join(places.fill(&fixed.iter().map(|part| format!("{part}/")).collect::<String>())),
    );
    let base = base.unwrap_or_default();
    let glob = GlobBuilder::new(&wild.join("/")).literal_separator(true).build()?.compile_matcher();
    let depth = if wild.iter().any(|part| part.contains("**")) { usize::MAX } else { wild.len() };
    let entries = WalkDir::new(&base).max_depth(depth).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_type().is_dir() || is_source_folder(entry.path())
    });
    let found =
        entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    let is_match = |path: &PathBuf| {
        path.to_str().is_some() && path.strip_prefix(&base).is_ok_and(|name| glob.is_match(name))
    };
    Ok(found.filter(is_match).take(MOST_INPUTS + 1).collect())
}

/// Every word of the workload, with the placeholders that are already known filled in.
pub(super) fn filled_words(spec: &WorkloadSpec, places: &Places) -> Vec<String> {
    let commands = spec.commands();
    let words =
        commands.iter().flat_map(|(_, command)| command.words()).chain(&spec.stdin).chain(spec.env.values());
    words.map(|word| places.fill(word)).collect()
}

/// The existing files that the workload's arguments name, also within a `sh -c` script.
pub(super) fn named_files(spec: &WorkloadSpec, places: &Places) -> Result<Vec<PathBuf>> {
    let stdin = spec.stdin.as_ref().map(|stdin| spec.folder.join(places.fill(stdin)));
    if let Some(absent) = stdin.filter(|stdin| !files::text_of(stdin).contains('{') && !stdin.exists()) {
        return Err(spec.origin.at("stdin").error(format!("there is no file {}", absent.display())));
    }
    let paths = named_paths(spec, places).filter(|path| path.is_file());
    paths.map(|path| files::real_path(&path)).collect()
}

/// A digest of the sizes and times of all that is in the folders which its arguments name. A folder
/// around the workload's own is no such input, and a fetched one never changes.
pub(super) fn named_folders(spec: &WorkloadSpec, places: &Places, store: &Store) -> Digest {
    let folders = named_paths(spec, places).filter(|path| path.is_dir()).flat_map(std::fs::canonicalize);
    let written =
        spec.shared_output().map(|name| spec.folder.join(name)).into_iter().chain([std::env::temp_dir()]);
    let written: Vec<_> = written.flat_map(std::fs::canonicalize).collect();
    let is_input = |folder: &PathBuf| {
        !spec.folder.starts_with(folder) && !folder.starts_with(store.path("")) && !written.contains(folder)
    };
    let entries = folders.filter(is_input).flat_map(|folder| {
        WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_type().is_dir() || is_source_folder(entry.path())
        })
    });
    let found = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    found.fold(Key::new("folders"), |key, entry| key.with_stamp(entry.path())).digest()
}

/// Each piece of its words, as a path.
pub(super) fn named_paths(spec: &WorkloadSpec, places: &Places) -> impl Iterator<Item = PathBuf> {
    let words = filled_words(spec, places);
    let pieces =
        words.iter().flat_map(|word| word.split(['=', ' ', '<', '@', ';', '\'', '"']).chain([word.as_str()]));
    let paths: BTreeSet<_> = pieces.map(|piece| spec.folder.join(piece)).collect();
    paths.into_iter().filter(|path| !["/proc", "/dev", "/sys"].iter().any(|kernel| path.starts_with(kernel)))
}
