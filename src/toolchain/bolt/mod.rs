//! BOLT, which reorders machine code and so serves any compiler's output.

mod functions;
mod layout;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Serialize;

use super::elf::Detail;
use super::{CCompiler, Missing, Package, llvm, strings};
use crate::error::{At, Result, failed};
use crate::process::{Cmd, Log};
use crate::store::{Store, files};
use functions::Functions;

/// What came of [`Bolt::optimize`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub enum Outcome {
    Rewritten,
    /// Only this share of the counts fitted the code, from 0 to 1. There is no output.
    TooLittleApplied(f64),
}

#[derive(Clone, Debug, Serialize)]
pub struct Bolt {
    pub tool: llvm::Tool,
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

    /// Whether it is used on programs for `target`.
    pub fn can_rewrite(target: &str) -> bool {
        target.starts_with("x86_64")
    }

    /// The objects and flags that the link of BOLT's input needs. It must also keep its symbols.
    pub fn link_additions(cc: &CCompiler, store: &Store) -> Result<(Vec<PathBuf>, Vec<String>)> {
        // A linker marks its output for CET only if every object is marked.
        let note =
            cc.object(&layout::spare_note_source(), &strings(["-fcf-protection=full", "-fno-lto"]), store)?;
        Ok((vec![note], strings(["-Wl,--emit-relocs"])))
    }

    /// Each process of the result writes its counts to `counts` with its id appended.
    /// The result is for training only: it does not survive `strip`.
    pub fn instrument(&self, input: &Path, output: &Path, counts: &Path, log: &Log) -> Result<()> {
        let bytes = files::read(input)?;
        let file = layout::parse(&bytes)?;
        // Otherwise this would come out after training.
        layout::spare_and_stack(&file)?;
        let functions = Functions::of(&file);
        let cmd = self.tool.cmd().args(["-instrument", "-instrumentation-file-append-pid"]);
        let cmd = cmd.path_arg("-instrumentation-file=", counts);
        rewrite(cmd, input, output, &functions.patterns(&functions.fragile()), log).map(drop)
    }

    /// Reorders `input` by at `least` this share of the counts, and leaves it with this much `detail`.
    pub fn optimize(
        &self,
        input: &Path,
        output: &Path,
        profile: &Path,
        least: f64,
        detail: Detail,
        log: &Log,
    ) -> Result<Outcome> {
        let bytes = files::read(input)?;
        let file = layout::parse(&bytes)?;
        let functions = Functions::of(&file);
        let mut left_alone = functions.fragile();
        left_alone
            .extend(functions.untrained_clones(&trained(&String::from_utf8_lossy(&files::read(profile)?))));

        // `-split-eh` has broken real compilers, and `-use-old-text` rewrites what training never ran.
        let cmd = self.tool.cmd().path_arg("-data=", profile).args([
            "-lite",
            "-reorder-blocks=ext-tsp",
            "-reorder-functions=cdsort",
            "-split-functions",
            "-split-all-cold",
            "-jump-tables=move",
            "-use-gnu-stack",
            "-hot-text=false",
            // Its note would hold this command line, paths and all.
            "-bolt-info=false",
        ]);
        let cmd = cmd.args((!layout::is_for_huge_pages(&file)).then_some("-no-huge-pages"));
        let cmd = cmd.args((detail == Detail::Debug).then_some("-update-debug-sections"));
        let applied = applied(&rewrite(cmd, input, output, &functions.patterns(&left_alone), log)?);
        if applied < least || applied == 0.0 {
            return files::remove(output).map(|()| Outcome::TooLittleApplied(applied));
        }

        let mut rewritten = files::read(output)?;
        layout::restore_stack(&file, &mut rewritten)?;
        layout::restore_end(&file, &mut rewritten)?;
        let result = layout::parse(&rewritten)?;
        layout::check(&file, &result)?;
        if let Some(name) = functions.moved(&left_alone, &Functions::of(&result)) {
            return Err(failed!("BOLT moved `{name}`, which it was told to leave alone"));
        }
        files::write(output, &rewritten)?;
        if detail == Detail::Stripped {
            // `--strip-all` would also take the project's own sections that are not loaded.
            Cmd::new(&self.strip).arg("--strip-all-gnu").arg(output).logged(log)?;
        }
        Ok(Outcome::Rewritten)
    }
}

/// Runs `bolt` on all functions but the `skipped` ones, and gives what it printed.
fn rewrite(bolt: Cmd, input: &Path, output: &Path, skipped: &str, log: &Log) -> Result<String> {
    let list = tempfile::NamedTempFile::new().at("create a file in", std::env::temp_dir())?;
    files::write(list.path(), skipped)?;
    let start = files::size(log.path())? as usize;
    bolt.path_arg("-skip-funcs-file=", list.path())
        .arg(input)
        .arg("-o")
        .arg(output)
        .makes(output, Some(log))?;
    Ok(String::from_utf8_lossy(files::read(log.path())?.get(start..).unwrap_or_default()).into_owned())
}

/// The functions at either end of the edges in a profile.
fn trained(profile: &str) -> BTreeSet<&str> {
    let ends = profile.lines().flat_map(|edge| edge.split(' ').skip(1).step_by(3).take(2));
    ends.filter_map(|name| name.split('/').next()).collect()
}

/// The share of the counts that fitted, by BOLT's `report`. It exits 0 on a profile that it could not use.
fn applied(report: &str) -> f64 {
    let is_applied =
        |line: &str| line.contains("have non-empty execution profile") && !line.contains(": 0 out of");
    let stale =
        Regex::new(r"samples in the binary \(([0-9.]+)%\) belong to functions with invalid").expect("valid");
    let stale = stale.captures(report).and_then(|found| found[1].parse::<f64>().ok());
    if report.lines().any(is_applied) { 1.0 - stale.unwrap_or(0.0) / 100.0 } else { 0.0 }
}
