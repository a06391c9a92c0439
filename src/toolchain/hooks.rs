//! What is linked into an instrumented build, so that it loses no counts.

use std::path::Path;

use super::{Profiler, Request};
use crate::error::Result;
use crate::process::{Cmd, Log, Signal};
use crate::shim::orders::Orders;
use crate::store::files;

/// Stands in for SIGKILL when a server is trained. Servers have no use of their own for it.
pub const SAVE_AND_DIE: Signal = Signal::SIGPWR;

impl Request<'_> {
    /// Compiles the hooks into `folder` if this build is instrumented, and gives the orders that link them.
    pub fn hooks(&self, cc: Cmd, folder: &Path, log: &Log) -> Result<Orders> {
        if self.is_final() {
            return Ok(Orders::default());
        }
        let is_gcov = matches!(self.toolchain.profiler, Profiler::Gcov { .. });
        let hook = |name: &str, text: &str, wrapped: &[&str]| -> Result<Vec<String>> {
            let (source, object) = (folder.join(name), folder.join(name).with_extension("o"));
            files::write(&source, text)?;
            let compile = cc.clone().args(["-c", "-O1", "-fPIC"]).args(is_gcov.then_some("-DGCOV"));
            compile.arg(source).arg("-o").arg(&object).logged(log)?;
            let wraps: String = wrapped.iter().map(|name| format!(",--wrap={name}")).collect();
            Ok(vec![files::text_of(object), format!("-Wl{wraps}")])
        };
        let exits = ["_exit", "_Exit", "quick_exit", "execv", "execvp", "execve"];
        let on_exit = hook("exit_hook.c", include_str!("exit_hook.c"), &exits)?;
        // gcc knows a call's target by a number that is the same in every run.
        let shared = match is_gcov {
            true => Vec::new(),
            false => {
                hook("call_targets.c", include_str!("call_targets.c"), &["__llvm_profile_instrument_target"])?
            }
        };
        Ok(Orders { program: [on_exit, shared.clone()].concat(), shared, ..Orders::default() })
    }
}
