//! The tools that read a compiler's profiles, and how an instrumented program is told where to write.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{llvm, stray_counts};
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log};
use crate::store::{Key, Store, files};

#[derive(Clone, Debug, Serialize)]
pub enum Profiler {
    /// `llvm-profdata`.
    Llvm(llvm::Tool),
    /// `gcov-tool` and `gcov-dump`.
    Gcov { tool: PathBuf, dump: PathBuf },
}

impl std::fmt::Display for Profiler {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Llvm(profdata) => write!(out, "{} ({})", profdata.path.display(), profdata.version),
            Self::Gcov { tool, .. } => write!(out, "{}", tool.display()),
        }
    }
}

/// The environment that sends an instrumented program's counts to one folder.
pub struct Collector {
    pub env: Vec<(String, String)>,
    _alias: Option<tempfile::TempDir>,
}

impl Profiler {
    /// `build` is the folder that the instrumented program was built in.
    pub fn collector(&self, raw: &Path, build: &Path) -> Result<Collector> {
        let (mut folder, mut alias) = (raw.to_path_buf(), None);
        // Both runtimes expand `%` anywhere in the path, and neither has an escape for it.
        if files::text_of(raw).contains('%') {
            let plain = tempfile::tempdir().at("create a folder in", std::env::temp_dir())?;
            folder = plain.path().join("raw");
            files::symlink(raw, &folder)?;
            alias = Some(plain);
        }
        let env = match self {
            // Processes add their counts into a pool of files, which does not grow with their number.
            Self::Llvm(_) => vec![("LLVM_PROFILE_FILE".into(), files::text_of(folder.join("%4m.profraw")))],
            Self::Gcov { .. } => {
                let depth = stray_counts(build).components().count() - 1;
                vec![
                    ("GCOV_PREFIX".into(), files::text_of(folder)),
                    ("GCOV_PREFIX_STRIP".into(), depth.to_string()),
                ]
            }
        };
        Ok(Collector { env, _alias: alias })
    }

    /// Builds, trains and merges a tiny program, once for each set of tools. `compile` gets the
    /// folder to work in, and must leave the instrumented program there as `probe`.
    pub(super) fn prove(
        &self,
        compiler: &str,
        identity: &impl Serialize,
        store: &Store,
        compile: impl FnOnce(&Path, &Log) -> Result<()>,
    ) -> Result<()> {
        let key = Key::new("proof").with(self).with(identity);
        let step = store.step(&format!("try {compiler} with its profile tools"), key, |folder, log| {
            compile(folder, log)?;
            let raw = folder.join("raw");
            files::create_folder(&raw)?;
            let collector = self.collector(&raw, folder)?;
            Cmd::new(folder.join("probe")).folder(folder).hidden_env(collector.env.clone()).logged(log)?;
            let written: Vec<_> = files::walk(&raw)?.into_iter().map(|file| raw.join(file)).collect();
            if written.is_empty() {
                return Err(failed!("a program instrumented by {compiler} wrote no profile"));
            }
            match self {
                Self::Llvm(profdata) => {
                    profdata.cmd().arg("merge").args(written).arg("-o").arg(folder.join("merged"))
                }
                Self::Gcov { tool, .. } => {
                    Cmd::new(tool).args(["merge", "raw", "raw", "-o", "merged"]).folder(folder)
                }
            }
            .logged(log)?;
            files::remove(&folder.join("probe"))
        });
        step.map(drop)
    }
}
