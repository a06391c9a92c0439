//! The shim: a small program that stands in for a compiler, a linker or a workload's launcher.
//!
//! pgoforge installs it under the name of the tool that it replaces, with its [`orders`] in a file
//! beside it. `build.rs` compiles it apart from the library, so it uses `std` alone.

mod cc;
pub mod evidence;
mod launch;
mod link;
pub mod orders;
mod rustc;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use orders::{Orders, Role};

fn main() {
    let code = obey().map_or_else(
        |error| {
            eprintln!("pgoforge shim: {error}");
            127
        },
        |status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
    );
    std::process::exit(code);
}

fn obey() -> io::Result<ExitStatus> {
    let me = std::env::current_exe()?;
    let orders = Orders::read(&me)?;
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    match orders.role {
        Role::Forward => Err(real(&orders, &args).exec()),
        Role::Aside => Err(Command::new("env").args(args).exec()),
        Role::Launch => launch::run(&args),
        Role::Rustc => rustc::run(&orders, args),
        Role::Gcc | Role::Clang => cc::run(&orders, args),
        Role::Opt => evidence::from_llvm(&orders, &mut real(&orders, &args)),
        Role::Linker => link::run(&orders, args),
    }
}

/// The tool that the shim stands in for. It does not see the shims on PATH, or a compiler cache
/// that looks for the next compiler there would start the shim again.
fn real(orders: &Orders, args: &[OsString]) -> Command {
    let mut words = orders.real.iter().map(OsString::from).chain(args.iter().cloned());
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    let me = std::env::current_exe().unwrap_or_default();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| Some(&**folder) != me.parent());
    command.env("PATH", std::env::join_paths(others).unwrap_or(path.clone()));
    command
}

/// The argument after `flag`.
fn value_of<'a>(args: &'a [OsString], flag: &str) -> Option<&'a OsString> {
    args.iter().skip_while(|arg| *arg != flag).nth(1)
}

/// A name that no other shim of this build uses.
fn unique_name() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{:020}-{}", now.as_nanos(), std::process::id())
}
