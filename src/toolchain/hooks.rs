//! What is linked into an instrumented build, so that it loses no counts.

use std::path::Path;

use super::profiler::gcov_depth;
use super::{CompilerFlags, Profiler, Request, tally};
use crate::error::Result;
use crate::process::{Cmd, Log, Signal};
use crate::store::files;

/// Stands in for SIGKILL when a server is trained. Servers have no use of their own for it.
pub const SAVE_AND_DIE: Signal = Signal::SIGPWR;

const EXIT_HOOK: &str = concat!(include_str!("counts_hook.c"), include_str!("exit_hook.c"));
/// The functions that it wraps.
const WRAPPED: &str = "_exit _Exit quick_exit syscall signal sigaction setuid seteuid setreuid setresuid chroot \
    execl execlp execle execv execvp execve execvpe fexecve execveat \
    __gcov_execl __gcov_execlp __gcov_execle __gcov_execv __gcov_execvp __gcov_execve";

impl Request<'_> {
    /// Compiles the hooks into a build's `folder` if it is instrumented, and gives the flags that link them.
    pub fn hooks(&self, cc: Cmd, folder: &Path, log: &Log) -> Result<CompilerFlags> {
        if self.is_final() {
            return Ok(CompilerFlags::default());
        }
        let is_gcov = matches!(self.toolchain.profiler, Profiler::Gcov { .. });
        let texts = [
            ("TALLY", tally::FILE.into()),
            ("USER_FOLDER", tally::USER_FOLDER.into()),
            ("UNCLAIMED", files::text_of(tally::unclaimed(folder))),
            ("DEPTH", gcov_depth().to_string()),
        ];
        let defines = texts.map(|(name, text)| format!("-D{name}=\"{text}\""));
        let cc = cc.args(["-c", "-O1", "-fPIC"]).args(defines).args(is_gcov.then_some("-DGCOV"));
        let hook = |name: &str, text: &str, wrapped: &str| -> Result<[String; 2]> {
            let (source, object) = (folder.join(name), folder.join(name).with_extension("o"));
            files::write(&source, text)?;
            cc.clone().arg(source).arg("-o").arg(&object).logged(log)?;
            let wraps: String = wrapped.split(' ').map(|name| format!(",--wrap={name}")).collect();
            Ok([files::text_of(object), format!("-Wl{wraps}")])
        };
        let mut words = Vec::from(hook("exit_hook.c", EXIT_HOOK, WRAPPED)?);
        // gcc knows a call's target by a number that is the same in every run.
        if !is_gcov {
            let source = include_str!("call_targets.c");
            words.extend(hook("call_targets.c", source, "__llvm_profile_instrument_target")?);
        }
        Ok(CompilerFlags { program: words.clone(), shared: words, ..CompilerFlags::default() })
    }
}
