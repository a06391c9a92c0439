//! The quick way to a variant with link-time factors.

use std::path::Path;

use super::finish::{finish, in_copy};
use super::{BuildFolder, Built, Edits, Project, Variant};
use crate::error::Result;
use crate::process::{cores, spread};
use crate::shim::{Finishing, TooFewCounts};
use crate::store::{Digest, files};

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
