//! Compiling a project's integration tests.

use std::path::PathBuf;

use cargo_metadata::Message;

use super::{Cargo, messages};
use crate::builder::{BuildFolder, Harness};
use crate::error::{Result, usage};
use crate::recipe::CommandLine;
use crate::store::Key;
use crate::toolchain::Rustc;

pub(super) fn build(cargo: &Cargo, command: &CommandLine, folder: BuildFolder<'_>) -> Result<Vec<Harness>> {
    let mut halves = command.words()[2..].splitn(2, |word| word == "--");
    let (options, for_tests) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
    let takes_value = |word: &String| {
        word.starts_with('-') && !word.contains('=') && !BARE_OPTIONS.contains(&word.as_str())
    };
    let is_filter = |index: &usize| {
        !options[*index].starts_with('-') && (*index == 0 || !takes_value(&options[index - 1]))
    };
    let filters: Vec<_> = (0..options.len()).filter(is_filter).map(|index| options[index].clone()).collect();
    let names_tests = options.iter().any(|word| word == "--test" || word.starts_with("--test="));

    let key = Key::new("harness").with(&cargo.project.settings).with(&folder.snapshot.shared).with(command);
    let step = folder.store.step("build the integration tests", key, |folder, log| {
        let cmd = Rustc::cargo(&cargo.source.root)
            .args(["test", "--no-run"])
            .args(cargo.selection_beside(options))
            .args(options);
        let cmd = cmd.args((!names_tests).then_some("--test=*")).hidden_env(&cargo.build.env);
        let cmd = cmd.args(["--message-format=json-render-diagnostics", "--target-dir"]).arg(folder);
        let messages = messages(&cmd.hidden_env([("CARGO_BUILD_BUILD_DIR", folder)]), log)?;
        let built = || {
            messages.iter().filter_map(|message| match message {
                Message::CompilerArtifact(artifact) => Some((artifact, artifact.executable.clone()?)),
                _ => None,
            })
        };
        let binaries = built().filter(|(artifact, _)| artifact.target.is_bin() && !artifact.profile.test);
        let binaries: Vec<PathBuf> = binaries.map(|(_, path)| path.into()).collect();
        let tests =
            built().filter(|(artifact, _)| artifact.target.is_test()).map(|(artifact, path)| Harness {
                words: [&[path.into_string()], &filters[..], for_tests].concat(),
                folder: artifact.manifest_path.parent().map(PathBuf::from).unwrap_or_default(),
                binaries: binaries.clone(),
            });
        let mut tests: Vec<_> = tests.collect();
        tests.sort_by(|a, b| a.words.cmp(&b.words));
        Ok(tests)
    })?;
    if step.facts.is_empty() {
        return Err(usage!(
            "`{command}` selects no integration test, and unit tests cannot train: they are compiled under \
             other symbol names than the binary\nAdd a test under tests/ that runs the binary, or train with a command."
        ));
    }
    Ok(step.facts)
}

const BARE_OPTIONS: [&str; 16] = [
    "--release",
    "-r",
    "--tests",
    "--workspace",
    "--all-features",
    "--no-default-features",
    "--no-fail-fast",
    "--offline",
    "--frozen",
    "--locked",
    "--all",
    "--verbose",
    "-v",
    "-vv",
    "--quiet",
    "-q",
];
