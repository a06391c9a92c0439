//! What a run puts in a bundle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::selection::Selection;
use super::subject::Subject;
use crate::error::Result;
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
    // A recipe that names all of its factors gives the same bundle every time, whatever they measured.
    let mut races = chosen.expected();
    races.retain(|name, _| !chosen.choices.iter().any(|own| own.is_asked() && own.name() == *name));
    let manifest = Manifest {
        factors: Some(chosen.choices.iter().map(Choice::name).collect()),
        races,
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
