//! The tools that read a compiler's profiles, and how an instrumented program is told where to write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{STRAY_COUNTS, llvm};
use crate::error::{Result, failed};
use crate::process::{Cmd, Log};
use crate::store::{Key, Store, files};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Profiler {
    /// `llvm-profdata`.
    Llvm(llvm::Tool),
    /// `gcov-dump`.
    Gcov { dump: PathBuf },
}

impl std::fmt::Display for Profiler {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Llvm(profdata) => write!(out, "{} ({})", profdata.path.display(), profdata.version),
            Self::Gcov { dump } => write!(out, "{}", dump.display()),
        }
    }
}

impl Profiler {
    /// The environment that sends the counts of a program to `raw`.
    pub fn collector(&self, raw: &Path) -> Vec<(String, String)> {
        match self {
            // Processes add their counts into a pool of files, which does not grow with their number.
            Self::Llvm(_) => vec![("LLVM_PROFILE_FILE".into(), files::text_of(raw.join("%4m.profraw")))],
            Self::Gcov { .. } => vec![
                ("GCOV_PREFIX".into(), files::text_of(raw)),
                ("GCOV_PREFIX_STRIP".into(), gcov_depth().to_string()),
            ],
        }
    }

    /// Builds, trains and merges a tiny program, once for each set of tools. `compile` gets the
    /// folder to work in, and must leave the instrumented program there as `probe`.
    pub(super) fn prove(
        &self,
        compiler: &str,
        identity: &impl Serialize,
        target: &str,
        store: &Store,
        compile: impl FnOnce(&Path, &Log) -> Result<()>,
    ) -> Result<()> {
        let key = Key::new("proof").with(self).with(identity);
        let step = store.step(&format!("try {compiler} with its profile tools"), key, |folder, log| {
            compile(folder, log)?;
            // Training is what shows that a cross-built program writes its counts.
            if super::is_foreign(target) {
                return files::remove(&folder.join("probe"));
            }
            let raw = folder.join("raw");
            files::create_folder(&raw)?;

            Cmd::new(folder.join("probe")).folder(folder).hidden_env(self.collector(&raw)).logged(log)?;
            let written: Vec<_> = files::walk(&raw)?.into_iter().map(|file| raw.join(file)).collect();
            if written.is_empty() {
                return Err(failed!("a program instrumented by {compiler} wrote no profile"));
            }
            match self {
                Self::Llvm(profdata) => profdata
                    .cmd()
                    .arg("merge")
                    .args(written)
                    .arg("-o")
                    .arg(folder.join("merged"))
                    .makes(&folder.join("merged"), Some(log))?,
                Self::Gcov { dump } => Cmd::new(dump).args(written).logged(log)?,
            }
            files::remove(&folder.join("probe"))
        });
        step.map(drop)
    }
}

/// How many folders of the paths that gcc compiled into a program give way to the raw folder.
pub(super) fn gcov_depth() -> usize {
    Path::new(STRAY_COUNTS).components().count() - 1
}
