//! What a run puts in a bundle, and whether a bundle fits a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::selection::Selection;
use super::subject::Subject;
use crate::builder::Project;
use crate::error::{Result, usage};
use crate::factor::{Choice, Effect};
use crate::profile::bundle::{self, Contents, Manifest};
use crate::profile::{Counts, Profile};
use crate::recipe::Recipe;
use crate::store::Key;
use crate::toolchain::Toolchain;

/// What a profile would now be made from.
pub fn manifest(subject: &Subject<'_>, toolchain: &Toolchain, programs: &[PathBuf]) -> Manifest {
    Manifest {
        subject: subject.facts(programs),
        profiler: toolchain.profile_kind(),
        toolchain: toolchain.label.clone(),
        tools: subject
            .builder
            .project()
            .tools
            .clone()
            .into_iter()
            .chain(toolchain.versions.clone())
            .collect(),
        settings: settings(&subject.recipe),
        sources: subject.snapshot.files.clone(),
        ..Manifest::default()
    }
}

/// The bundle of a profile and its `notes`, with the factors that were chosen. One that was
/// given is passed on as it is, because it must go on saying what it was made from.
pub fn pack(
    subject: &Subject<'_>,
    toolchain: &Toolchain,
    (profile, notes): (&Profile, Option<&Path>),
    programs: &[PathBuf],
    (chosen, effect): (&Selection, &Effect),
) -> Result<PathBuf> {
    let given = subject.bundle.as_ref();
    if let Some(given) = given.filter(|given| given.manifest.factors.is_some()) {
        return Ok(given.file.clone());
    }
    let manifest = Manifest {
        factors: Some(chosen.choices.iter().map(Choice::name).collect()),
        races: chosen.expected(),
        workloads: profile.workloads.clone(),
        ..given.map_or_else(|| manifest(subject, toolchain, programs), |given| given.manifest.clone())
    };
    let key = Key::new("bundle").with(&manifest).with(&profile.digest).with(&effect.bolt);
    let step = subject.store.quiet_step(key, |folder| {
        let counted =
            || Counts::read(&toolchain.profiler, &profile.data, notes).map(|counts| counts.by_name());
        let contents = Contents {
            profile,
            functions: given.map_or_else(counted, |given| Ok(given.functions()))?,
            bolt: effect.bolt.as_deref(),
            carried: effect.carried.iter().map(PathBuf::as_path).collect(),
        };
        bundle::write(&manifest, &contents, &folder.join(bundle::FILE_NAME), subject.store)
    })?;
    Ok(step.folder.join(bundle::FILE_NAME))
}

/// The one of `usable` that can apply counts which were made as `made` says.
pub fn fitting(made: &Manifest, project: &Project, usable: &[Toolchain]) -> Result<Toolchain> {
    let system = project.system.to_string();
    let refuse = |then: &str, now: &str, remedy: &str| {
        usage!("the profile was made with {then}, and this build would use {now}\n{remedy}, or train again.")
    };
    if made.subject.system != system {
        return Err(refuse(&made.subject.system, &system, "Use it with the project that it was made from"));
    }
    // Each release of rustc names its symbols differently.
    if let (Some(then), Some(now)) = (made.tools.get("rustc"), project.tools.get("rustc"))
        && then != now
    {
        return Err(refuse(&format!("rustc {then}"), &format!("rustc {now}"), "Use the same rustc"));
    }
    let reads = || usable.iter().filter(|toolchain| toolchain.profile_kind() == made.profiler);
    reads().find(|toolchain| toolchain.label == made.toolchain).or(reads().next()).cloned().ok_or_else(|| {
        let here: Vec<_> =
            usable.iter().map(|own| format!("{} ({})", own.label, own.profile_kind())).collect();
        let then = format!("{} ({})", made.toolchain, made.profiler);
        refuse(&then, &here.join(" or "), "Install that compiler and name it in `optimize.compiler`")
    })
}

/// The recipe's build and optimize settings by key, without the values of variables.
fn settings(recipe: &Recipe) -> BTreeMap<String, String> {
    let tables =
        [("build", serde_json::json!(recipe.build)), ("optimize", serde_json::json!(recipe.optimize))];
    let keys = tables.iter().flat_map(|(table, values)| {
        values.as_object().into_iter().flatten().map(move |(key, value)| (table, key, value))
    });
    let is_set = |value: &serde_json::Value| {
        !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
    };
    let shown = keys.filter(|(_, key, value)| *key != "env" && is_set(value));
    shown
        .map(|(table, key, value)| {
            (format!("{table}.{key}"), crate::process::mask(&value.to_string()).into())
        })
        .collect()
}
