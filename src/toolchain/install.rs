//! What to install when a tool is missing, and installing it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use crate::error::{Error, Result, failed, survivable};
use crate::process::{Cmd, Log, is_root};
use crate::source::pip_install;
use crate::store::Store;

/// The LLVM whose clang and BOLT are suggested when no other version is called for.
pub const SUGGESTED_LLVM: u32 = 22;
/// LLVM 18 changed the alignment of 128-bit integers on x86.
const FIRST_WITH_PRESENT_LAYOUT: u32 = 18;
const SUGGESTED_ZIG: &str = "ziglang==0.15.2";
/// Without a network, rustup waits for ever.
const RUSTUP_DEADLINE: Duration = Duration::from_secs(40);

/// Something that can be installed.
#[derive(Clone, Debug, PartialEq)]
pub enum Package {
    /// The LLVM tools for the rustc that is used in this folder.
    RustLlvm(u32, PathBuf),
    /// A clang of rustc's LLVM, which only compiles.
    RustClang(u32),
    Llvm(u32),
    Clang(u32),
    /// That clang where it can be had, and else a newer one.
    ClangFrom(u32),
    Bolt,
    Zig,
    /// Debian's packages of these names.
    Debian(Vec<String>),
}

/// A tool that was not found, or does not work.
#[derive(Clone, Debug)]
pub struct Missing {
    pub problem: String,
    pub package: Package,
}

impl Missing {
    pub fn new(package: Package, problem: impl ToString) -> Self {
        Self { problem: problem.to_string(), package }
    }

    /// A program that is simply not on PATH.
    pub fn program(name: &str, package: &str) -> Option<Self> {
        let absent = which::which(name).is_err();
        absent.then(|| Self::new(Package::Debian(vec![package.into()]), format!("`{name}` is not on PATH")))
    }

    /// Those of a recipe's Debian packages that are not installed. Without dpkg there is no telling.
    pub fn packages(names: &[String]) -> Result<Option<Self>> {
        let mut absent = Vec::new();
        for name in names.iter().filter(|_| which::which("dpkg-query").is_ok()) {
            let status = survivable(
                Cmd::new("dpkg-query").args(["--show", "--showformat=${db:Status-Status}", name]).read(),
            )?;
            absent.extend((status.as_deref() != Ok("installed")).then(|| name.clone()));
        }
        Ok((!absent.is_empty()).then(|| {
            Self::new(Package::Debian(absent.clone()), format!("the recipe needs {}", absent.join(", ")))
        }))
    }

    /// The problem, without any tool's output.
    pub fn headline(&self) -> &str {
        self.problem.lines().next().unwrap_or_default()
    }

    /// The problem and the remedies on one line, for a tool that a run can do without.
    pub fn in_brief(&self) -> String {
        let ways: Vec<_> = self.package.ways().iter().map(|way| format!("`{}`", way.cmd())).collect();
        format!("{}; install it with {}", self.headline(), ways.join(" or "))
    }

    pub fn into_error(self) -> Error {
        failed!("{self}\n`pgoforge doctor --install` does this for you.")
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.problem)?;
        for (index, way) in self.package.ways().iter().enumerate() {
            let lead = if index == 0 { "install it with:" } else { "or with:" };
            write!(out, "\n  {lead} {}", way.cmd())?;
        }
        Ok(())
    }
}

/// Where `doctor --install` puts conda-forge's LLVM tools.
pub(super) fn conda_prefix(major: u32) -> PathBuf {
    data_folder(&format!("llvm-{major}"))
}

/// Where it puts conda-forge's clang. That is apart from the tools, since conda replaces a whole folder.
pub(super) fn conda_clang(major: u32) -> PathBuf {
    data_folder(&format!("clang-{major}"))
}

fn data_folder(name: &str) -> PathBuf {
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    data.unwrap_or_default().join("pgoforge").join(name)
}

impl Package {
    /// Where `doctor --install` puts Zig.
    pub fn zig_path() -> PathBuf {
        data_folder("zig").join("ziglang/zig")
    }

    /// Each way to install it, best first.
    fn ways(&self) -> Vec<Way> {
        let versioned = |names: &[&str], major: u32| {
            names.iter().map(|name| name.replace('N', &major.to_string())).collect::<Vec<_>>()
        };
        let apt = |names, major| Way::Apt(versioned(names, major));
        match self {
            Self::RustLlvm(major, folder) => {
                let rustup = super::in_project(Cmd::new("rustup"), folder).deadline(RUSTUP_DEADLINE);
                let rustup = Way::Other("rustup", rustup.args(["component", "add", "llvm-tools"]));
                [rustup].into_iter().chain(Self::Llvm(*major).ways()).collect()
            }
            // conda-forge's plain `clang` would bring a sysroot and binutils, at twice the size.
            Self::RustClang(major) => vec![
                apt(&["clang-N", "libclang-rt-N-dev"], *major),
                Way::Conda(conda_clang(*major), versioned(&["clang-N", "compiler-rt=N"], *major)),
            ],
            Self::Llvm(major) => vec![
                apt(&["llvm-N"], *major),
                Way::Conda(conda_prefix(*major), versioned(&["llvm-tools=N"], *major)),
            ],
            Self::Clang(major) => vec![apt(&["clang-N", "lld-N", "llvm-N", "libclang-rt-N-dev"], *major)],
            Self::ClangFrom(major) => {
                let newer = (*major < SUGGESTED_LLVM && *major >= FIRST_WITH_PRESENT_LAYOUT)
                    .then_some(SUGGESTED_LLVM);
                [*major].into_iter().chain(newer).flat_map(|major| Self::Clang(major).ways()).collect()
            }
            Self::Zig => vec![Way::Other("pip", pip_install(SUGGESTED_ZIG, &data_folder("zig")))],
            Self::Bolt => vec![apt(&["bolt-N", "libbolt-N-dev", "llvm-N"], SUGGESTED_LLVM)],
            Self::Debian(names) => vec![Way::Apt(names.clone())],
        }
    }

    /// Tries each way in turn, until one works. The error is one line, and names the logs.
    pub fn install(&self, store: &Store) -> Result<()> {
        let mut failures = Vec::new();
        for way in self.ways() {
            let cmd = way.cmd();
            let log = store.log(&cmd.to_string())?;
            if let Some(obstacle) = way.obstacle(&log)? {
                failures.push(obstacle);
            } else if survivable(store.events.stage(&cmd.to_string(), || cmd.logged(&log)))?.is_ok() {
                return Ok(());
            } else {
                failures.push(format!("{} failed (see {})", way.tool(), log.path().display()));
            }
        }
        Err(failed!("{}", failures.join(", and ")))
    }
}

enum Way {
    Apt(Vec<String>),
    /// conda-forge's packages, into a folder of their own.
    Conda(PathBuf, Vec<String>),
    /// A tool's name, and its command.
    Other(&'static str, Cmd),
}

impl Way {
    fn tool(&self) -> &'static str {
        match self {
            Self::Apt(_) => "apt-get",
            Self::Conda(..) => ["micromamba", "mamba", "conda"]
                .into_iter()
                .find(|tool| which::which(tool).is_ok())
                .unwrap_or("micromamba"),
            Self::Other(tool, _) => tool,
        }
    }

    fn cmd(&self) -> Cmd {
        match self {
            Self::Apt(names) => apt_as_root().args(["install", "-y"]).args(names),
            Self::Conda(folder, names) => {
                let create = Cmd::new(self.tool()).args(["create", "-y", "-p"]).arg(folder);
                create.args(["--override-channels", "-c", "conda-forge"]).args(names)
            }
            Self::Other(_, cmd) => cmd.clone(),
        }
    }

    /// Why it is not worth trying.
    fn obstacle(&self, log: &Log) -> Result<Option<String>> {
        static UPDATE: Once = Once::new();
        match self {
            Self::Other(..) => Ok(None),
            _ if which::which(self.tool()).is_err() => Ok(Some(format!("{} is not on PATH", self.tool()))),
            Self::Conda(..) => Ok(None),
            Self::Apt(names) => {
                // One unreachable repository fails the update, and need not stop the install.
                UPDATE.call_once(|| drop(apt_as_root().arg("update").logged(log)));
                let rehearsal = Cmd::new("apt-get").args(["install", "--simulate"]).args(names).logged(log);
                Ok(survivable(rehearsal)?
                    .err()
                    .map(|_| format!("apt has no candidate for {}", names.join(" "))))
            }
        }
    }
}

fn apt_as_root() -> Cmd {
    // A child of pgoforge cannot ask for a password; `sudo -v` beforehand supplies it.
    let words = if is_root() { &["apt-get"][..] } else { &["sudo", "-n", "apt-get"] };
    Cmd::from_words(words).hidden_env([("DEBIAN_FRONTEND", "noninteractive")])
}
