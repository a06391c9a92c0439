//! A folder of raw counts, as training leaves it and a shard carries it.

use std::path::{Path, PathBuf};

use super::Losses;
use crate::error::Result;
use crate::store::files;
use crate::toolchain::tally::{self, Tally};

/// Holds [`Losses::unclaimed`].
const UNCLAIMED: &str = "@unclaimed.json";

/// A file that a profile runtime wrote.
pub(super) struct RawFile {
    pub path: PathBuf,
    /// As the runtime named it, without the folders of lanes and users in front.
    pub name: PathBuf,
}

pub(super) fn record_unclaimed(raw: &Path, count: u64) -> Result<()> {
    files::write_json(&raw.join(UNCLAIMED), &count)
}

/// The files of counts in these folders, and the losses that are marked beside them.
pub(super) fn read(folders: &[PathBuf]) -> Result<(Vec<RawFile>, Losses)> {
    let (mut found, mut losses) = (Vec::new(), Losses::default());
    for folder in folders.iter().filter(|folder| folder.exists()) {
        for file in files::walk(folder)? {
            let path = folder.join(&file);
            if file.ends_with(UNCLAIMED) {
                losses.unclaimed += files::read_json(&path).unwrap_or(0);
            } else if !file.ends_with(tally::FILE) {
                let name = file.iter().skip_while(|part| part.to_string_lossy().starts_with(tally::OURS));
                found.push(RawFile { path, name: name.collect() });
            } else if let Some(Tally { started, saved }) = Tally::read(&path)? {
                losses.started += started;
                losses.unsaved += started.saturating_sub(saved);
            } else {
                losses.damaged += 1;
            }
        }
    }
    Ok((found, losses))
}
