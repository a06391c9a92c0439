//! What the user's own builds left in the source, which `make` would take as up to date.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::{At, Result};
use crate::source::Listing;
use crate::toolchain::elf::Binary;

/// A source tree, and the compiled files in it that version control does not hold.
pub(super) struct Pristine {
    listing: Listing,
    /// Left out of the copy, unless the project cannot be built without them.
    pub removed: Vec<PathBuf>,
    /// Copied with a time so early that any rule for them is run.
    aged: Vec<PathBuf>,
}

impl Pristine {
    pub fn fetched(listing: Listing) -> Self {
        Self { listing, removed: Vec::new(), aged: Vec::new() }
    }

    /// A project that `installs` may ship programs that it does not build.
    pub fn of(listing: Listing, root: &Path, installs: bool) -> Self {
        let compiled = listing.leftovers(root);
        let (aged, removed) =
            compiled.into_iter().partition(|file| installs && Binary::read(&root.join(file)).is_some());
        Self { listing, removed, aged }
    }

    pub fn copy_to(&self, to: &Path, ledger: &Path, with_removed: bool) -> Result<()> {
        let (back, left_out) =
            if with_removed { (&self.removed[..], &[][..]) } else { (&[][..], &self.removed[..]) };
        self.listing.clone().without(left_out).copy_to(to, Some(ledger))?;
        for file in self.aged.iter().chain(back).map(|file| to.join(file)) {
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_hours(24);
            File::open(&file).and_then(|own| own.set_modified(long_ago)).at("write", &file)?;
        }
        Ok(())
    }
}
