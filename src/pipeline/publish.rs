//! Putting a variant that passed its gates in the out folder, and in the history.

use std::path::{Path, PathBuf};

use super::Workspace;
use crate::builder::Variant;
use crate::error::Result;
use crate::history::Shelf;
use crate::process::redact;
use crate::profile::bundle;
use crate::record::{Flags, Published, Record};
use crate::store::{Digest, files};

/// Within the out folder: the notices of what was linked in.
pub const LICENCES: &str = "licences";
/// How many releases a report plots.
const TREND: usize = 40;

pub fn result(
    workspace: &Workspace,
    variant: &Variant,
    licences: &[(String, PathBuf)],
    bundle: &Path,
    record: &mut Record,
) -> Result<()> {
    let (store, out) = (&workspace.store, &workspace.out);
    let published = record.published.get_or_insert_default();
    (published.files, published.bundle) = (files::walk(&variant.tree)?, Digest::of_file(bundle)?.to_string());
    note_flags(&workspace.settings.flags, published)?;
    record.folder.clone_from(&out.folder);
    record.stages = store.events.timeline();
    let shelf = Shelf::of(&workspace.recipe);
    let release = shelf.as_ref().map(|shelf| {
        let release = shelf.describe(record, workspace.recipe.history.name.as_deref());
        record.trend = shelf.trend(&release, TREND)?;
        Ok::<_, crate::error::Error>(release)
    });
    let release = release.transpose()?;
    let fill = |staging: &Path| {
        files::copy_tree(&variant.tree, staging)?;
        licences
            .iter()
            .try_for_each(|(name, notice)| files::copy(notice, &staging.join(LICENCES).join(name)))?;
        files::copy(bundle, &staging.join(bundle::FILE_NAME))?;
        let kept: Vec<_> =
            files::walk(staging)?.into_iter().map(|name| (staging.join(&name), name)).collect();
        record.write_reports(staging)?;
        let Some((shelf, release)) = shelf.zip(release) else { return Ok(()) };
        // The history is not to have a result that the out folder refuses.
        out.check_free(files::walk(staging)?.iter().map(PathBuf::as_path))?;
        store.events.stage("keep it in the history", || shelf.add(release, &kept, record, &store.events))
    };
    store.prune()?;
    // Last, so that a command which fails leaves the earlier result. The benchmark can be taken again from the stages before it.
    out.publish(&store.events, |file| record.command != "bench" || !super::stages::is_archive(file), fill)
}

/// Enters the flags without their secrets, over those of an earlier stage.
pub(super) fn note_flags(flags: &Flags, published: &mut Published) -> Result<()> {
    let variables = regex::Regex::new(r#"\benv["']?\s*[.=]"#).expect("valid");
    let kept = &mut published.flags;
    kept.set.extend(
        flags
            .set
            .iter()
            .filter(|setting| !variables.is_match(setting) && redact(setting) == **setting)
            .cloned(),
    );
    for (kept, given) in
        [(&mut kept.train, &flags.train), (&mut kept.bench, &flags.bench), (&mut kept.bin, &flags.bin)]
    {
        if !given.is_empty() {
            *kept = given.iter().map(|text| redact(text).into()).collect();
            published.is_redacted |= kept != given;
        }
    }
    kept.folder = Some(files::real_path(".".as_ref())?);
    Ok(())
}
