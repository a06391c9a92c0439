//! Saves the counts of programs that never exit normally.
//!
//! LLVM's continuous mode would too, but it gives up value profiling, and gcc has none.

use std::path::Path;

use super::{Profiler, Request};
use crate::error::Result;
use crate::process::{Cmd, Log, Signal};
use crate::store::files;

/// Stands in for SIGKILL when a server is trained. Servers have no use of their own for it.
pub const SAVE_AND_DIE: Signal = Signal::SIGPWR;

impl Request<'_> {
    /// Compiles the hook into `folder` if this build is instrumented, and gives its link flags.
    pub fn exit_hook(&self, cc: Cmd, folder: &Path, log: &Log) -> Result<Vec<String>> {
        if self.is_final() {
            return Ok(Vec::new());
        }
        let (source, object) = (folder.join("exit_hook.c"), folder.join("exit_hook.o"));
        files::write(&source, include_str!("exit_hook.c"))?;
        let gcov = matches!(self.toolchain.profiler, Profiler::Gcov { .. }).then_some("-DGCOV");
        cc.args(["-c", "-O1", "-fPIC"]).args(gcov).arg(source).arg("-o").arg(&object).logged(log)?;
        let wraps = ["_exit", "_Exit", "quick_exit", "execv", "execvp", "execve"]
            .map(|name| format!("--wrap={name}"));
        Ok(vec![files::text_of(object), format!("-Wl,{}", wraps.join(","))])
    }
}
