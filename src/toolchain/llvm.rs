//! LLVM's tools, which read only what their own major version wrote.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::install::conda_prefix;
use super::{Missing, Package, ask};
use crate::error::Result;
use crate::process::Cmd;
use crate::store::files;

/// One of LLVM's programs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Tool {
    pub path: PathBuf,
    pub version: String,
    pub major: u32,
}

impl Tool {
    /// None if it does not run, or does not say which LLVM it is from.
    pub fn probe(path: &Path) -> Result<Option<Self>> {
        static VERSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:(?:LLVM|clang) version|LLD) ((\d+)[\w.-]*)").expect("valid"));
        // Before LLVM 15, llvm-profdata has no `--version` of its own.
        let subcommand = files::name_of(path).contains("profdata").then_some("merge");
        let answer = ask(Cmd::new(path).args(subcommand).arg("--version"))?.unwrap_or_default();
        Ok(VERSION.captures(&answer).and_then(|found| {
            Some(Self { path: path.into(), version: found[1].into(), major: found[2].parse().ok()? })
        }))
    }

    pub fn cmd(&self) -> Cmd {
        Cmd::new(&self.path)
    }

    /// The folder of its installation, where its sibling tools are.
    pub fn home(&self) -> PathBuf {
        let real = std::fs::canonicalize(&self.path).unwrap_or(self.path.clone());
        real.parent().map(Path::to_path_buf).unwrap_or_default()
    }
}

/// The tool `name` of LLVM `major`, looked for in `near` and then on PATH.
pub fn find(name: &str, major: u32, near: &[PathBuf], package: Package) -> Result<Result<Tool, Missing>> {
    let folders = near.iter().cloned().chain([conda_prefix(major).join("bin")]);
    let beside = folders.map(|folder| folder.join(name)).filter(|path| path.is_file());
    let on_path = [format!("{name}-{major}"), name.into()].into_iter().flat_map(which::which_all).flatten();
    let mut others = Vec::new();
    for path in beside.chain(on_path) {
        match Tool::probe(&path)? {
            Some(tool) if tool.major == major => return Ok(Ok(tool)),
            Some(tool) => others.push(format!("{} is from LLVM {}", path.display(), tool.major)),
            None => others.push(format!("{} does not give its version", path.display())),
        }
    }
    let seen = others.first().map(|other| format!(" ({other})")).unwrap_or_default();
    Ok(Err(Missing::new(package, format!("there is no {name} from LLVM {major}{seen}"))))
}

/// Each `name` and `name-N` on PATH, the highest version first and the plain one last.
pub fn installed(name: &str) -> Vec<PathBuf> {
    let version =
        |path: &PathBuf| files::name_of(path).strip_prefix(name)?.strip_prefix('-')?.parse::<u32>().ok();
    let mut found: Vec<_> =
        on_path().iter().filter_map(|path| Some((version(path)?, path.clone()))).collect();
    found.sort_by_key(|(version, _)| std::cmp::Reverse(*version));
    found.into_iter().map(|(_, path)| path).chain(which::which(name)).collect()
}

/// Every entry of every folder on PATH.
pub fn on_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut seen = std::collections::HashSet::new();
    let folders = std::env::split_paths(&path).filter(|folder| seen.insert(folder.canonicalize().ok()));
    folders.flat_map(|folder| files::list(&folder).unwrap_or_default()).collect()
}
