//! Taking the output of one run apart.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::parts::{Kind, Part, PartFiles, Parts, SECOND_STAGE, STATUS, STREAMS, status};
use super::rules::Rules;
use super::run::Run;
use crate::error::{At, Result, failed};
use crate::store::{Digest, files};

impl Run<'_> {
    /// Moves its files out of the way of the next run of this case. Gives their folder, and each part's file.
    pub(super) fn set_aside(self) -> Result<(PathBuf, PartFiles)> {
        let (kept, mut parts) = (self.folder.with_extension("earlier"), self.files()?);
        files::remove(&kept)?;
        files::rename(&self.folder, &kept)?;
        for (number, (_, file)) in parts.values_mut().enumerate() {
            let moved = file.strip_prefix(&self.folder).ok().map(|name| kept.join(name));
            let copy = kept.join(format!("elsewhere-{number}"));
            *file = moved.map_or_else(|| files::copy(file, &copy).map(|()| copy), Ok)?;
        }
        Ok((kept, parts))
    }

    pub(super) fn files(&self) -> Result<PartFiles> {
        let out = self.folder.join("out");
        let written = if out.exists() { files::walk(&out)? } else { Vec::new() };
        let written = written.into_iter().map(|file| (format!("{{out}}/{}", file.display()), out.join(file)));
        let stage = self.second_stage().map(|stage| (SECOND_STAGE.into(), stage));
        let asked = written.chain(stage).map(|(part, file)| (part, (Kind::Asked, file)));
        let streams = STREAMS.map(|(part, file, kind)| (part.to_string(), (kind, self.folder.join(file))));
        Ok(asked.chain(streams).chain(self.written_elsewhere.clone()).collect())
    }

    pub(super) fn parts(&self, rules: &Rules) -> Result<Parts> {
        let spec = &self.workload.spec;
        if let Some(stage) = self.second_stage().filter(|stage| !stage.is_file()) {
            return Err(failed!("{} made no {}", self.workload.describe(self.index), files::name_of(&stage)));
        }
        spec.check_command.iter().try_for_each(|command| self.aside(command))?;
        let mut parts = Parts::from([(STATUS.into(), status(self.outcome.ending.code()))]);
        let files = if self.workload.compares_output() { self.files()? } else { PartFiles::new() };
        for (name, (kind, file)) in files {
            let (digest, mode) = match kind {
                _ if file.is_symlink() => (Digest::of_entry(&file)?, None),
                Kind::Stdout | Kind::Stderr => match rules.digest(&name, &file)? {
                    (digest, true) => (digest, None),
                    (_, false) => continue,
                },
                _ => {
                    let mode = file.metadata().at("read", &file)?.permissions().mode() & 0o7777;
                    (rules.digest(&name, &file)?.0, Some(mode))
                }
            };
            parts.insert(name, Part { kind, digest, mode });
        }
        Ok(parts)
    }
}
