//! BOLT, which reorders machine code and so serves any compiler's output.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Serialize;

use super::elf::{Binary, Detail};
use super::{Missing, Package, llvm};
use crate::error::{Result, failed};
use crate::process::{Cmd, Log};
use crate::store::files;

#[derive(Clone, Debug, Serialize)]
pub struct Bolt {
    pub tool: llvm::Tool,
    /// Older and GNU `strip`s turn BOLT's output into a crash, and exit 0.
    strip: PathBuf,
}

impl Bolt {
    /// The newest BOLT that has its runtime library and its own `llvm-strip`.
    pub fn find() -> Result<Result<Self, Missing>> {
        let mut problem = "there is no llvm-bolt".to_string();
        for path in llvm::installed("llvm-bolt") {
            let Some(mut tool) = llvm::Tool::probe(&path)? else { continue };
            // BOLT looks for its runtime beside the path that it was started by.
            tool.path = tool.home().join("llvm-bolt");
            let strip = tool.home().join("llvm-strip");
            let has_runtime = ["../lib", "../lib64"]
                .iter()
                .any(|lib| tool.home().join(lib).join("libbolt_rt_instr.a").exists());
            if has_runtime && strip.exists() {
                return Ok(Ok(Self { tool, strip }));
            }
            problem = format!("{} lacks its runtime library or its llvm-strip", path.display());
        }
        Ok(Err(Missing::new(Package::Bolt, problem)))
    }

    /// Each process of the result writes its counts to `counts` with its id appended.
    pub fn instrument(&self, input: &Path, output: &Path, counts: &Path, log: &Log) -> Result<()> {
        let cmd = self.rewrite(input, output).args(["-instrument", "-instrumentation-file-append-pid"]);
        cmd.path_arg("-instrumentation-file=", counts).makes(output, Some(log))
    }

    /// Reorders `input` by at `least` this share of the counts, and leaves it with the `detail` that the project ships.
    pub fn optimize(
        &self,
        input: &Path,
        output: &Path,
        (profile, least): (&Path, f64),
        shipped: &Binary,
        log: &Log,
    ) -> Result<()> {
        let mut cmd = self.rewrite(input, output).path_arg("-data=", profile);
        cmd = cmd.args([
            "-reorder-blocks=ext-tsp",
            "-reorder-functions=cdsort",
            "-split-functions",
            "-split-all-cold",
        ]);
        // `-split-eh` has broken real compilers, and `-use-gnu-stack` makes the stack executable.
        // Its note would hold this command line, paths and all.
        cmd = cmd.args(["-no-huge-pages", "-use-old-text", "-bolt-info=false"]);
        if shipped.is_x86 {
            cmd = cmd.arg("-jump-tables=move");
        }
        if shipped.detail == Detail::Debug {
            cmd = cmd.arg("-update-debug-sections");
        }
        let start = files::size(log.path())? as usize;
        cmd.makes(output, Some(log))?;
        let report =
            String::from_utf8_lossy(files::read(log.path())?.get(start..).unwrap_or_default()).into_owned();
        // BOLT exits 0 on a profile that it could not use.
        let is_applied =
            |line: &str| line.contains("have non-empty execution profile") && !line.contains(": 0 out of");
        let stale = Regex::new(r"samples in the binary \(([0-9.]+)%\) belong to functions with invalid")
            .expect("valid");
        let stale = stale.captures(&report).and_then(|found| found[1].parse::<f64>().ok());
        let applied = if report.lines().any(is_applied) { 100.0 - stale.unwrap_or(0.0) } else { 0.0 };
        if applied < least * 100.0 || applied == 0.0 {
            return Err(failed!(
                "BOLT applied {applied:.1}% of its own counts, and must apply {:.1}%",
                least * 100.0
            ));
        }
        match shipped.detail {
            Detail::Stripped => Cmd::new(&self.strip).arg("--strip-all").arg(output).logged(log),
            Detail::Symbols | Detail::Debug => Ok(()),
        }
    }

    fn rewrite(&self, input: &Path, output: &Path) -> Cmd {
        self.tool.cmd().arg(input).arg("-o").arg(output)
    }
}
