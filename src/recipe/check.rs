//! What a recipe must satisfy beyond the types of its keys.

use super::{Check, Origin, Recipe, Role, SourceSpec, WorkloadSpec};
use crate::error::Result;
use crate::store::files;

pub(super) const SOURCE_KINDS: [&str; 6] = ["path", "crate", "git", "archive", "debian", "pypi"];
const MOST_WORKLOADS: usize = 1000;
pub const MOST_LINES: u64 = 10_000_000;
const MOST_FILES: u32 = 10_000;
const MOST_FACTORS: usize = 16;
const MOST_LEVELS: usize = 16;
const MOST_BUILDS: usize = 1024;
const MOST_SIZES: usize = 100;

/// The recipe as it was written.
pub(super) fn written(recipe: &Recipe) -> Result<()> {
    let origin = &recipe.origin;
    source(&recipe.source, &origin.at("source"))?;
    for (name, corpus) in &recipe.corpus {
        source(corpus, &origin.at("corpus").at(name))?;
    }
    let count = |spec: &WorkloadSpec| spec.modes.len().max(1) * (1 + spec.program.len());
    let few_enough = recipe.train.iter().chain(&recipe.bench).map(count).sum::<usize>() <= MOST_WORKLOADS;
    let advice = format!("a recipe may have at most {MOST_WORKLOADS} workloads; give one many `inputs`");
    require(few_enough, origin, &advice)?;
    lab(recipe)?;
    require(recipe.gate.min_applied.0 <= 1.0, &origin.at("gate.min-applied"), "this is at most 100%")?;
    let is_name = |name: &String| name.starts_with(char::is_alphanumeric);
    require(
        recipe.build.packages.iter().all(is_name),
        &origin.at("build.packages"),
        "give the names of Debian packages",
    )?;
    for pattern in &recipe.gate.waive {
        let advice = "name the finding as its gate does, such as \"paths:bin/app\" or \"paths:*\"";
        require(pattern.contains(':'), &origin.at("gate.waive"), advice)?;
    }
    for pattern in recipe.gate.libraries.iter().flatten() {
        globset::Glob::new(pattern).map_err(|cause| origin.at("gate.libraries").error(cause))?;
    }
    Ok(())
}

/// With a workload for each mode and program.
pub(super) fn expanded(recipe: &Recipe) -> Result<()> {
    for specs in [&recipe.train, &recipe.bench] {
        let mut names = std::collections::HashSet::new();
        for spec in specs {
            workload(spec)?;
            require(
                names.insert(&spec.name),
                &spec.origin,
                &format!("two workloads are named `{}`", spec.name),
            )?;
        }
    }
    let modes: Vec<_> = recipe.bench.iter().filter_map(WorkloadSpec::mode).collect();
    for (index, expectation) in
        recipe.gate.modes.iter().enumerate().filter(|_| !recipe.origin.overrides("bench"))
    {
        for (key, mode) in [("mode", &expectation.mode), ("not-slower-than", &expectation.not_slower_than)] {
            let origin = recipe.origin.at(&format!("gate.modes.{index}.{key}"));
            require(
                modes.contains(&mode.trim()),
                &origin,
                &format!("no held-out workload has a mode `{mode}`"),
            )?;
        }
        let stems = |mode: &str| -> Vec<_> {
            recipe
                .bench
                .iter()
                .filter(|spec| spec.mode() == Some(mode.trim()))
                .map(|spec| &spec.settled.stem)
                .collect()
        };
        let is_paired =
            stems(&expectation.mode).iter().any(|stem| stems(&expectation.not_slower_than).contains(stem));
        require(
            is_paired,
            &recipe.origin.at(&format!("gate.modes.{index}")),
            "no one workload has both of these modes",
        )?;
    }
    Ok(())
}

fn lab(recipe: &Recipe) -> Result<()> {
    let must = |holds: bool, key: &str, message: &str| require(holds, &recipe.origin.at(key), message);
    let (sizes, study) = (&recipe.scale.sizes, &recipe.study);
    let rising = sizes.first() > Some(&0) && sizes.is_sorted_by(|a, b| a < b);
    let advice = format!("give 2 to {MOST_SIZES} sizes above 0, the smallest first");
    must(rising && (2..=MOST_SIZES).contains(&sizes.len()), "scale.sizes", &advice)?;
    must(!recipe.scale.time.0.is_zero(), "scale.time", "a time limit must be above 0")?;
    must(
        study.factors.len() <= MOST_FACTORS,
        "study.factors",
        &format!("give at most {MOST_FACTORS} factors"),
    )?;
    must(
        (2..=MOST_BUILDS).contains(&study.most_builds),
        "study.most-builds",
        &format!("give 2 to {MOST_BUILDS}"),
    )?;
    for (name, levels) in &study.factors {
        let differ = levels.iter().enumerate().all(|(index, level)| !levels[..index].contains(level));
        let advice = format!("give `{name}` 2 to {MOST_LEVELS} different levels");
        must(differ && (2..=MOST_LEVELS).contains(&levels.len()), &format!("study.factors.{name}"), &advice)?;
    }
    let has_history = recipe.gate.against.is_none() || recipe.history.path.is_some();
    must(has_history, "gate.against", "this needs `history.path`")
}

fn require(holds: bool, origin: &Origin, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(origin.error(message)) }
}

fn source(spec: &SourceSpec, origin: &Origin) -> Result<()> {
    let named = [&spec.krate, &spec.git, &spec.archive, &spec.debian, &spec.pypi];
    let kinds = named.into_iter().flatten().count() + usize::from(spec.path.is_some());
    require(kinds <= 1, origin, &format!("give only one of `{}`", SOURCE_KINDS.join("`, `")))?;
    let is_option = named.into_iter().chain([&spec.rev]).flatten().any(|name| name.trim().starts_with('-'));
    require(!is_option, origin, "a source's name cannot start with `-`")?;
    require(spec.git.is_some() == spec.rev.is_some(), origin, "`git` and `rev` go together")?;
    let paired = spec.archive.is_some() == spec.sha256.is_some();
    require(paired, origin, "`archive` and `sha256` go together; `sha256sum FILE` prints the sum")?;
    let is_exact = |name: &String| {
        name.split_once('@')
            .is_some_and(|(_, version)| cargo_metadata::semver::Version::parse(version.trim()).is_ok())
    };
    let advice = "give the crate with its exact version, as in \"bend-lang@0.2.38\"";
    require(spec.krate.iter().all(is_exact), &origin.at("crate"), advice)?;
    let advice = "give the package with its exact version, as in \"ziglang==0.15.2\"";
    require(spec.pypi.iter().all(|name| name.contains("==")), &origin.at("pypi"), advice)?;
    let inside = spec.subdir.iter().all(|subdir| files::stays_inside(subdir));
    require(inside, &origin.at("subdir"), "this must be a folder inside the source")
}

fn workload(spec: &WorkloadSpec) -> Result<()> {
    let must = |holds: bool, key: &str, message: &str| require(holds, &spec.origin.at(key), message);
    must(!spec.run.words().is_empty(), "run", "a workload needs a `run` command")?;
    must(spec.weight > 0.0 && spec.weight <= 1e6, "weight", "a weight lies above 0, up to a million")?;
    must(!spec.status.is_empty(), "status", "give at least one exit status")?;
    must(!spec.timeout.0.is_zero(), "timeout", "a time limit must be above 0")?;
    let one_check = spec.check == Check::Output || spec.check_command.is_none();
    must(one_check, "check-command", "give `check = \"status\"` or a `check-command`, not both")?;
    let compares_files = spec.check == Check::Output
        && spec.check_command.is_none()
        && spec.server.is_none()
        && spec.self_compile.is_none()
        && !spec.is_cargo_test();
    let advice = "no `outputs` are compared for a server, tests, `self-compile`, a `check-command` or `check = \"status\"`";
    must(spec.outputs.is_none() || compares_files, "outputs", advice)?;
    for pattern in &spec.ignore {
        let pattern = regex::bytes::Regex::new(pattern);
        pattern.map_err(|error| {
            spec.origin.at("ignore").error(format!("this is not a regular expression\n{error}"))
        })?;
    }
    if let Some(generate) = &spec.generate {
        let fits = generate.lines.is_none_or(|lines| (1..=MOST_LINES).contains(&lines))
            && generate.files.is_none_or(|files| (1..=MOST_FILES).contains(&files));
        must(fits, "generate", &format!("ask for 1 to {MOST_LINES} lines, and 1 to {MOST_FILES} files"))?;
        must(
            generate.template.is_some() != generate.command.is_some(),
            "generate",
            "give a `template` or a `command`",
        )?;
        let is_plain = generate
            .extension
            .iter()
            .all(|text| text.trim_start_matches('.').chars().all(char::is_alphanumeric));
        must(is_plain, "generate.extension", "an extension is letters and digits")?;
    }
    must(
        spec.modes.is_empty() || spec.mentions("mode"),
        "run",
        "this workload has modes, but never uses `{mode}`",
    )?;
    let names_phase = spec.phase_pattern.iter().all(|pattern| pattern.has("phase"));
    must(names_phase, "phase-pattern", "this pattern needs a group named `phase`")?;
    let one_kind = spec.phase_pattern.is_none() || spec.phases.is_empty();
    must(one_kind, "phases", "give `phases` or a `phase-pattern`, not both")?;
    must(
        spec.program.is_empty() || spec.role == Role::Bench,
        "program",
        "only a held-out workload has programs",
    )?;
    must(
        spec.program.is_empty() || spec.mentions("out"),
        "run",
        "this must compile its programs into `{out}`",
    )?;
    let takes_input = spec.mentions("input");
    let has_inputs = !spec.inputs.is_empty() || spec.generate.is_some();
    must(takes_input || !has_inputs, "run", "this workload has inputs, but never uses `{input}`")?;
    let inside = spec.self_compile.iter().all(|stage| files::stays_inside(stage));
    must(inside, "self-compile", "this must be a relative path inside the source")?;
    let stoppable = spec.server.iter().all(|server| server.stop_signal().is_some());
    must(stoppable, "server.stop", "this must name a signal, such as \"TERM\" or \"INT\"")?;
    if spec.is_cargo_test() {
        must(spec.role == Role::Train, "run", "tests can train, but their time is mostly not the subject's")?;
        let unit = ["--lib", "--bin", "--bins", "--doc", "--all-targets"];
        must(
            !spec.run.words().iter().any(|word| unit.contains(&word.as_str())),
            "run",
            "unit tests cannot train: they are compiled under other symbol names than the binary, so \
             their counts would not apply to it\nUse integration tests that run the binary: `cargo test --test NAME`.",
        )?;
    }
    Ok(())
}
