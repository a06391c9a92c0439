//! Putting a variant that passed its gates in the out folder.

use std::collections::BTreeMap;

use super::Session;
use super::candidate::Candidate;
use crate::error::Result;
use crate::profile::Profile;
use crate::profile::bundle::{self, Manifest};
use crate::record::Record;
use crate::store::{Key, files};
use crate::toolchain::Toolchain;

pub fn result(
    session: &Session<'_>,
    chosen: &Candidate,
    profile: &Profile,
    toolchain: &Toolchain,
    record: &mut Record,
) -> Result<()> {
    let (store, out) = (session.store(), &session.workspace.out);
    let manifest = Manifest {
        subject: session.subject(&chosen.variant.programs),
        profiler: toolchain.profile_kind(),
        toolchain: toolchain.label.clone(),
        tools: record.tools.clone(),
        settings: settings(session),
        factors: chosen.factors.iter().map(ToString::to_string).collect(),
        ..Manifest::default()
    };
    let key = Key::new("bundle").with(&manifest).with(&profile.digest).with(&chosen.bolt);
    let packed = store.quiet_step(key, |folder| {
        bundle::write(manifest, profile, chosen.bolt.as_deref(), &folder.join(bundle::FILE_NAME), store)
    })?;
    record.subject = Some(session.subject(&chosen.variant.programs));
    record.folder.clone_from(&out.folder);
    record.stages = store.events.timeline();
    out.publish(
        &store.events,
        |_| true,
        |staging| {
            files::copy_tree(&chosen.variant.tree, staging)?;
            chosen
                .licences
                .iter()
                .try_for_each(|(name, notice)| files::copy(notice, &staging.join("licences").join(name)))?;
            files::copy(&packed.folder.join(bundle::FILE_NAME), &staging.join(bundle::FILE_NAME))?;
            record.write_reports(staging)
        },
    )?;
    store.prune()
}

/// The recipe's build and optimize settings by key, without the values of variables.
fn settings(session: &Session<'_>) -> BTreeMap<String, String> {
    let recipe = session.recipe();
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
            (format!("{table}.{key}"), crate::process::redact(&value.to_string()).into())
        })
        .collect()
}
