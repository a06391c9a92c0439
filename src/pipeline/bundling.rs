//! What a run puts in a bundle, and whether a bundle fits a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Session;
use super::candidate::Candidate;
use super::round::Round;
use crate::error::{Result, usage};
use crate::profile::Counts;
use crate::profile::bundle::{self, Contents, Manifest};
use crate::record::Record;
use crate::store::Key;
use crate::toolchain::Toolchain;

/// What a profile would now be made from.
pub fn manifest(session: &Session<'_>, toolchain: &Toolchain, record: &Record) -> Manifest {
    Manifest {
        subject: record.subject.clone().unwrap_or_default(),
        profiler: toolchain.profile_kind(),
        toolchain: toolchain.label.clone(),
        tools: record.tools.clone(),
        settings: settings(session),
        sources: session.snapshot.files.clone(),
        ..Manifest::default()
    }
}

/// The bundle for `round`, with the factors of `chosen` if they have been chosen. One that was
/// given is passed on as it is, because it must go on saying what it was made from.
pub fn pack(
    session: &Session<'_>,
    round: &Round,
    chosen: Option<&Candidate>,
    toolchain: &Toolchain,
    record: &Record,
) -> Result<PathBuf> {
    let given = session.bundle.as_ref();
    if let Some(given) = given.filter(|given| given.manifest.factors.is_some()) {
        return Ok(given.file.clone());
    }
    let manifest = Manifest {
        factors: chosen.map(|chosen| chosen.factors.iter().map(ToString::to_string).collect()),
        workloads: round.profile.workloads.clone(),
        ..given.map_or_else(|| manifest(session, toolchain, record), |given| given.manifest.clone())
    };
    let bolt = chosen.and_then(|chosen| chosen.bolt.as_deref());
    let key = Key::new("bundle").with(&manifest).with(&round.profile.digest).with(&bolt);
    let step = session.store().quiet_step(key, |folder| {
        let counted = || Counts::read(&toolchain.profiler, &round.profile.data, round.notes.as_deref());
        let contents = Contents {
            profile: &round.profile,
            functions: given
                .map_or_else(|| counted().map(|counts| counts.by_name()), |given| Ok(given.functions()))?,
            bolt,
            carried: chosen
                .iter()
                .flat_map(|chosen| &chosen.allocator)
                .map(|(_, built)| &*built.archive)
                .collect(),
        };
        bundle::write(&manifest, &contents, &folder.join(bundle::FILE_NAME), session.store())
    })?;
    Ok(step.folder.join(bundle::FILE_NAME))
}

/// The one of `usable` that can apply counts which were made as `made` says.
pub fn fitting(made: &Manifest, session: &Session<'_>, usable: &[Toolchain]) -> Result<Toolchain> {
    let project = session.builder.project();
    let refuse = |then: &str, now: &str, remedy: &str| {
        usage!("the profile was made with {then}, and this build would use {now}\n{remedy}, or train again.")
    };
    if made.subject.system != project.system {
        return Err(refuse(
            &made.subject.system,
            &project.system,
            "Use it with the project that it was made from",
        ));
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
fn settings(session: &Session<'_>) -> BTreeMap<String, String> {
    let recipe = &session.recipe;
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
