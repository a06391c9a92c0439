//! `build.finish`, which comes after the project's own build.

use std::path::Path;

use super::{BuildFolder, Project, Variant};
use crate::error::{At, Result};
use crate::process::Cmd;
use crate::recipe::Places;
use crate::store::{Store, files};

/// Gives `work` a copy of a variant's tree, which it may move away.
pub(super) fn in_copy<T>(
    variant: &Variant,
    store: &Store,
    work: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let scratch =
        tempfile::tempdir_in(store.path("scratch")).at("create a folder in", store.path("scratch"))?;
    files::copy_tree_exactly(&variant.shipped().tree, &scratch.path().join("tree"))?;
    work(&scratch.path().join("tree"))
}

/// Runs `build.finish` in a copy of `variant`. What it reads is not known, so it runs every time.
pub(super) fn finish(variant: &Variant, project: &Project, folder: BuildFolder<'_>) -> Result<Variant> {
    let Some(finish) = &project.finish else { return Ok(variant.clone()) };
    let (store, name) = (folder.store, format!("finish {}", variant.name));
    in_copy(variant, store, |tree| {
        let places = Variant { tree: tree.into(), ..variant.clone() }
            .places(Places::default())
            .with("recipe", &finish.folder);
        finish
            .command
            .words()
            .iter()
            .try_for_each(|word| places.check(word))
            .map_err(|why| finish.origin.error(why))?;
        let cmd =
            Cmd::from_words(places.fill_words(finish.command.words())).folder(tree).secret_env(&finish.env);
        let cmd = folder.dated(cmd).hidden_env([
            ("LLVM_PROFILE_FILE", "/dev/null".into()),
            ("GCOV_PREFIX", tree.with_file_name("counts")),
        ]);
        store
            .events
            .stage(&name, || cmd.logged(&store.log(&name)?))
            .map_err(|error| error.during(format!("could not {name}")))?;
        if let Some(gone) = variant.programs.iter().find(|program| !tree.join(program).is_file()) {
            return Err(finish.origin.error(format!("this command left no {}", gone.display())));
        }
        Ok(Variant::keep(&variant.name, tree, &variant.programs, store)?.0)
    })
}
