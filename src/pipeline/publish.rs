//! Putting a variant that passed its gates in the out folder, and in the history.

use std::path::{Path, PathBuf};

use super::Workspace;
use crate::builder::Variant;
use crate::error::Result;
use crate::history::Shelf;
use crate::process::redact;
use crate::profile::bundle;
use crate::record::{Flags, Record};
use crate::store::files;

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
    (published.files, published.flags) =
        (files::walk(&variant.tree)?, repeatable(&workspace.settings.flags)?);
    record.folder.clone_from(&out.folder);
    record.stages = store.events.timeline();
    let shelf = Shelf::of(&workspace.recipe);
    let release = shelf.as_ref().map(|shelf| {
        let release = shelf.describe(record, workspace.recipe.history.name.as_deref());
        record.trend = shelf.trend(&release, TREND)?;
        Ok::<_, crate::error::Error>(release)
    });
    let release = release.transpose()?;
    out.publish(
        &store.events,
        |_| true,
        |staging| {
            files::copy_tree(&variant.tree, staging)?;
            licences
                .iter()
                .try_for_each(|(name, notice)| files::copy(notice, &staging.join(LICENCES).join(name)))?;
            files::copy(bundle, &staging.join(bundle::FILE_NAME))?;
            record.write_reports(staging)
        },
    )?;
    if let Some((shelf, release)) = shelf.zip(release) {
        let mut kept: Vec<_> =
            files::walk(&variant.tree)?.into_iter().map(|name| (variant.tree.join(&name), name)).collect();
        kept.extend(licences.iter().map(|(name, notice)| (notice.clone(), Path::new(LICENCES).join(name))));
        kept.push((bundle.into(), bundle::FILE_NAME.into()));
        store.events.stage("keep it in the history", || shelf.add(release, &kept, record, &store.events))?;
    }
    store.prune()
}

/// The flags as a record may hold them.
fn repeatable(flags: &Flags) -> Result<Flags> {
    let is_variable = |setting: &&String| {
        setting.split('=').next().unwrap_or_default().split('.').any(|key| key.trim() == "env")
    };
    let clean = |texts: Vec<&String>| texts.into_iter().map(|text| redact(text).into()).collect();
    Ok(Flags {
        train: clean(flags.train.iter().collect()),
        bench: clean(flags.bench.iter().collect()),
        set: clean(flags.set.iter().filter(|setting| !is_variable(setting)).collect()),
        folder: Some(files::real_path(".".as_ref())?),
        ..flags.clone()
    })
}
