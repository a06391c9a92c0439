//! What instrumented processes leave beside their counts, so that those which saved none are noticed.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::store::files;

/// Starts the name of each file and folder in a raw folder that no profile runtime made.
pub const OURS: &str = "@";
pub const FILE: &str = "@tally";
/// Starts the name of the folder that a process writes to once it has become another user.
pub(super) const USER_FOLDER: &str = "@user-";

/// The processes that started, and those of them that saved their counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub started: u64,
    pub saved: u64,
}

impl Tally {
    /// Makes the folder `raw`, with an empty tally.
    pub fn start(raw: &Path) -> Result<()> {
        let file = raw.join(FILE);
        files::write(&file, [0; 12])?;
        // A workload that root runs may start the program as another user.
        if nix::unistd::geteuid().is_root() {
            std::fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).at("open up", &file)?;
        }
        Ok(())
    }

    /// None for a damaged file. It is `struct tally` of `counts_hook.c`, in the target's byte order.
    pub fn read(file: &Path) -> Result<Option<Self>> {
        let bytes = files::read(file)?;
        let (&[one, started, saved], []) = bytes.as_chunks() else { return Ok(None) };
        let number = if one[0] == 1 { u32::from_le_bytes } else { u32::from_be_bytes };
        Ok(Some(Self { started: number(started).into(), saved: number(saved).into() }))
    }
}

/// Grows by a byte for each process, built in `build`, that could not learn where its counts go.
/// It lies beside that folder, which is gone by the time of training.
pub fn unclaimed(build: &Path) -> PathBuf {
    build.with_extension("unclaimed")
}
