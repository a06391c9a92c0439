//! What comes after the link: `build.finish`, and the quick way to a variant with link-time factors.

use std::path::Path;

use super::{BuildFolder, Built, Edits, Project, Variant};
use crate::error::{At, Result};
use crate::process::{Cmd, cores, spread};
use crate::recipe::Places;
use crate::shim::{Finishing, TooFewCounts};
use crate::store::{Digest, Store, files};

/// Gives `work` a copy of a variant's tree, which it may move away.
fn in_copy<T>(variant: &Variant, store: &Store, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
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

impl Built {
    /// Whether its tree holds nothing but its programs, each as its link left it. Linking them again
    /// is then all that the project's build would do.
    pub fn is_as_linked(&self) -> Result<bool> {
        let shipped = self.unfinished.shipped();
        let is_product = |(program, link): (&std::path::PathBuf, &Option<crate::shim::Link>)| {
            link.as_ref()
                .is_some_and(|link| Digest::of_file(program).is_ok_and(|digest| digest == link.product))
        };
        Ok(files::walk(&shipped.tree)?.len() == shipped.programs.len()
            && shipped.paths().iter().zip(self.links()).all(is_product))
    }

    /// What the project's build did to program number `index` after linking it, as far as a link can do that.
    pub fn finishing(&self, index: usize) -> Finishing {
        let program = &self.unfinished.shipped().paths()[index];
        let is_product =
            |link: &crate::shim::Link| Digest::of_file(program).is_ok_and(|own| own == link.product);
        Finishing::of(program, !self.links()[index].as_ref().is_some_and(is_product))
    }

    /// A copy of its tree, with each program that has an edit linked again, and changed by `then`.
    pub fn relinked(
        &self,
        name: &str,
        edits: &Edits,
        (project, folder): (&Project, BuildFolder<'_>),
        then: impl Fn(usize, &Path) -> Result<()> + Sync,
    ) -> Result<Result<Variant, TooFewCounts>> {
        let (store, programs) = (folder.store, &self.unfinished.programs);
        let link = |index: usize| {
            let edited = self.links()[index].as_ref().and_then(|link| Some((link, edits.get(&link.output)?)));
            edited.map(|(link, edit)| link.repeat(edit, &self.finishing(index), store)).transpose()
        };
        let linked = spread(programs.len(), cores(), link)?.into_iter().map(Option::transpose);
        let linked = match linked.collect::<Result<Vec<_>, _>>() {
            Ok(linked) => linked,
            Err(shortfall) => return Ok(Err(shortfall)),
        };
        let variant = in_copy(&self.unfinished, store, |tree| {
            for (index, file) in
                linked.iter().enumerate().filter_map(|(index, file)| Some((index, file.as_ref()?)))
            {
                let program = files::real_path(&tree.join(&programs[index]))?;
                let mode = files::mode(&program)?;
                files::copy(file, &program)?;
                then(index, &program)?;
                files::set_mode(&program, mode)?;
            }
            Ok(Variant::keep(name, tree, programs, store)?.0)
        })?;
        finish(&variant, project, folder).map(Ok)
    }
}
