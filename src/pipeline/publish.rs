//! Putting a variant that passed its gates in the out folder, and in the history.

use std::path::{Path, PathBuf};

use super::workspace::{RecipeSource, Workspace};
use crate::builder::Variant;
use crate::error::{Result, usage};
use crate::history::HistoryFolder;
use crate::process::{mask, redact};
use crate::profile::bundle;
use crate::recipe::FILE_NAME;
use crate::record::{Flags, Published, RecipeName, Record};
use crate::store::{Digest, files};

/// Within the out folder: the notices of what was linked in.
pub const LICENCES: &str = "licences";
pub const INSTRUMENTED: &str = "instrumented.tar.gz";
pub const OPTIMIZED: &str = "optimized.tar.gz";
/// How many releases a report plots.
const TREND: usize = 40;

impl Workspace {
    /// Fails now if publishing would cost another project its result, or the history could not serve.
    /// `programs` may be empty while they are not known yet.
    pub fn check_publishing(&self, programs: &[PathBuf]) -> Result<()> {
        let subject = programs.first().map(|program| files::name_of(program));
        self.check_same_project(subject.as_deref())?;
        let Some(history) = HistoryFolder::of(&self.recipe) else { return Ok(()) };
        history.check_writable(&self.store.events)?;
        self.recipe.gate.against.iter().try_for_each(|name| history.check_whole(name, subject.as_deref()))
    }

    fn check_same_project(&self, subject: Option<&str>) -> Result<()> {
        let Some(Record { subject: Some(theirs), published: Some(published), folder, .. }) =
            self.earlier_result()
        else {
            return Ok(());
        };
        let is_other = match published.recipe {
            // A copy of a project has a copy of its out folder.
            _ if folder != self.out.folder => false,
            Some(recipe) if recipe == self.recipe_name() => false,
            Some(RecipeName::Builtin(_)) => true,
            Some(RecipeName::File(file)) if file.parent().is_some_and(Path::exists) => true,
            // This may be the same project in a new place.
            _ => subject.is_some_and(|own| own != theirs.name),
        };
        match is_other {
            true => Err(usage!(
                "{} holds `{}`, the result of another project, which this one would replace\n\
                 Name another folder with --out, or move that result away.",
                folder.display(),
                theirs.name
            )),
            false => Ok(()),
        }
    }

    fn recipe_name(&self) -> RecipeName {
        match (&self.settings.recipe, self.recipe.origin.path()) {
            (RecipeSource::Builtin(name), _) => RecipeName::Builtin(name.clone()),
            (_, file) => {
                RecipeName::File(file.map_or_else(|| self.recipe.folder.join(FILE_NAME), Path::to_path_buf))
            }
        }
    }
}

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
    (published.folders, published.recipe) = (files::folders(&variant.tree)?, Some(workspace.recipe_name()));
    note_flags(&workspace.settings.flags, published)?;
    record.folder.clone_from(&out.folder);
    record.stages = store.events.timeline();
    let history = HistoryFolder::of(&workspace.recipe);
    let release = history.as_ref().map(|history| {
        let release = history.describe(record, workspace.recipe.history.name.as_deref());
        record.trend = history.trend(&release, TREND)?;
        Ok::<_, crate::error::Error>(release)
    });
    let release = release.transpose()?;
    let fill = |staging: &Path| {
        // Another project may have published here while this one was building.
        workspace
            .check_same_project(variant.programs.first().map(|program| files::name_of(program)).as_deref())?;
        files::copy_tree_exactly(&variant.tree, staging)?;
        licences
            .iter()
            .try_for_each(|(name, notice)| files::copy(notice, &staging.join(LICENCES).join(name)))?;
        files::copy(bundle, &staging.join(bundle::FILE_NAME))?;
        let kept = files::walk(staging)?;
        record.write_reports(staging)?;
        let Some((history, release)) = history.zip(release) else { return Ok(()) };
        // The history is not to have a result that the out folder refuses.
        out.check_free(files::walk(staging)?.iter().map(PathBuf::as_path))?;
        store
            .events
            .stage("keep it in the history", || history.add(release, (staging, &kept), record, &store.events))
    };
    // Last, so that a command which fails leaves the earlier result. The benchmark can be taken again from the stages before it.
    out.publish(&store.events, |file| record.command != "bench" || !is_for_next_stage(file), fill)
}

pub(super) fn is_shard(file: &Path) -> bool {
    files::name_of(file).starts_with("shard-") && files::name_of(file).ends_with(".tar.gz")
}

fn is_for_next_stage(file: &Path) -> bool {
    [INSTRUMENTED, bundle::MERGED, OPTIMIZED].iter().any(|name| file == Path::new(name)) || is_shard(file)
}

/// Enters the flags without their secrets, over those of an earlier stage.
pub(super) fn note_flags(flags: &Flags, published: &mut Published) -> Result<()> {
    let variables = regex::Regex::new(r#"\benv["']?\s*[.=]"#).expect("valid");
    let kept = &mut published.flags;
    kept.set.extend(
        flags
            .set
            .iter()
            .filter(|setting| !variables.is_match(setting) && mask(setting) == **setting)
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
