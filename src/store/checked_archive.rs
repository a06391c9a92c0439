//! Archives that pass between commands and machines: a manifest, files, and the sum of each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Digest, Key, Store, archive, files};
use crate::error::{At, Result, usage};

/// In the form that `sha256sum --check` reads.
pub const SUMS: &str = "SHA256SUMS";
const FORMAT: u64 = 1;

/// What one kind of archive says about itself.
pub trait Manifest: Serialize + DeserializeOwned {
    /// Its file in the archive.
    const FILE: &str;
    /// What messages call such an archive.
    const KIND: &str;
    /// The most that it may expand to.
    const LIMIT: ByteSize = archive::SOURCE_LIMIT;
}

/// An archive that was unpacked, and found whole.
#[derive(Clone, Debug)]
pub struct CheckedArchive<M> {
    pub manifest: M,
    pub folder: PathBuf,
    /// A copy of the archive.
    pub file: PathBuf,
}

/// A line for each regular file under `folder`.
pub fn sums(folder: &Path) -> Result<String> {
    let regular = files::walk(folder)?
        .into_iter()
        .filter(|file| file != Path::new(SUMS) && !folder.join(file).is_symlink());
    regular
        .map(|file| Ok(format!("{}  {}\n", Digest::of_file(&folder.join(&file))?, file.display())))
        .collect()
}

/// Packs what `fill` puts in an empty folder.
pub fn write<M: Manifest>(
    manifest: &M,
    file: &Path,
    store: &Store,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let folder = store.scratch(M::FILE)?;
    fill(&folder)?;
    let mut json = serde_json::to_value(manifest).at("write", file)?;
    json["format"] = FORMAT.into();
    files::write(&folder.join(M::FILE), format!("{json:#}\n"))?;
    files::write(&folder.join(SUMS), sums(&folder)?)?;
    files::create_parent(file)?;
    archive::pack(&folder, file, 0)?;
    files::remove(&folder)
}

pub fn read<M: Manifest>(file: &Path, store: &Store) -> Result<CheckedArchive<M>> {
    let refuse = |why: &str| usage!("{} cannot be used as {}: {why}", file.display(), M::KIND);
    match std::fs::metadata(file).ok().filter(|facts| facts.is_file()) {
        None => return Err(refuse("there is no such file")),
        Some(facts) if facts.len() > M::LIMIT.as_u64() => {
            return Err(refuse(&format!("it is larger than {}", M::LIMIT)));
        }
        Some(_) => {}
    }
    let step = store.quiet_step(Key::new(M::FILE).with(&Digest::of_file(file)?), |kept| {
        let folder = kept.join("files");
        archive::unpack(file, &folder, M::LIMIT)?;
        let text = |name: &str| {
            let file = Some(folder.join(name)).filter(|file| !file.is_symlink());
            file.and_then(|file| std::fs::read_to_string(file).ok())
                .ok_or_else(|| refuse(&format!("it has no {name}")))
        };
        let json: serde_json::Value = serde_json::from_str(&text(M::FILE)?)
            .map_err(|cause| refuse(&format!("{}: {cause}", M::FILE)))?;
        if json["format"].as_u64().is_none_or(|format| format > FORMAT) {
            return Err(refuse(&format!("its format is {}, which needs a newer pgoforge", json["format"])));
        }
        let (listed, found) = (text(SUMS)?, sums(&folder)?);
        let [listed, found] = [&listed, &found].map(|text| text.lines().collect::<BTreeSet<_>>());
        if let Some(line) = listed.symmetric_difference(&found).next() {
            let name = line.split_once("  ").map_or(*line, |(_, name)| name);
            return Err(refuse(&format!(
                "it was altered after it was made: {name} does not match its {SUMS}"
            )));
        }
        files::copy(&files::real_path(file)?, &kept.join("archive"))?;
        Ok(json)
    })?;
    let manifest = M::deserialize(step.facts).map_err(|cause| refuse(&format!("{}: {cause}", M::FILE)))?;
    Ok(CheckedArchive { manifest, folder: step.folder.join("files"), file: step.folder.join("archive") })
}
