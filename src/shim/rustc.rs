//! Stands between Cargo and rustc.
//!
//! Flags added here come after the user's own, wherever Cargo took those from. Cargo's profile is
//! left alone, so the crates that only the build machine runs are built once for all variants.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use super::orders::Orders;
use super::{evidence, real, value_of};

pub fn run(orders: &Orders, args: Vec<OsString>) -> io::Result<ExitStatus> {
    let for_target = value_of(&args, "--target").is_some();
    // Cargo sets this when it compiles a crate, and not for its own or a build script's probes.
    let Ok(name) = std::env::var("CARGO_CRATE_NAME") else {
        let asks_cfg = for_target && args.iter().any(|arg| arg == "--print=cfg");
        return real(orders, &args).args(if asks_cfg { &orders.defaults[..] } else { &[] }).status();
    };
    if !for_target {
        return real(orders, &args).args(&orders.host).status();
    }
    if orders.compile.is_empty() {
        return real(orders, &args).args(&orders.defaults).status();
    }

    // rustc refuses LTO for a crate that is also built as an rlib, so the two are made apart. A
    // `dylib` takes no LTO, and must come from the same compilation as its rlib.
    let (args, kinds) = without_crate_types(steady_symbols(orders, args));
    let (libraries, linked): (Vec<_>, Vec<_>) =
        kinds.into_iter().partition(|kind| kind == "lib" || kind == "rlib" || kind == "dylib");
    let compile = |kinds: &[OsString], extra: &[String]| {
        let mut rustc = real(orders, &args);
        for kind in kinds {
            rustc.arg("--crate-type").arg(kind);
        }
        rustc.args(&orders.defaults).args(&orders.compile).args(extra);
        rustc
    };
    let needs_link = libraries.is_empty() || orders.published.contains(&name);
    let mut status = ExitStatus::default();
    if needs_link {
        let mut rustc = compile(&linked, &orders.link);

        if let Some(linker) = &orders.linker {
            link_through(&mut rustc, &args, linker);
        }
        status = evidence::from_llvm(orders, &mut rustc)?;
    }
    if status.success() && !libraries.is_empty() {
        status = evidence::from_llvm(orders, &mut compile(&libraries, &orders.library))?;
    }
    Ok(status)
}

/// Cargo's `-C metadata` goes into every symbol's name, and changes with any version, feature or
/// profile setting. A profile knows functions by name, so it would apply to one release only.
fn steady_symbols(orders: &Orders, mut args: Vec<OsString>) -> Vec<OsString> {
    let package = std::env::var("CARGO_PKG_NAME").unwrap_or_default();
    let hash = args.iter_mut().find(|arg| arg.as_encoded_bytes().starts_with(b"metadata="));
    if let Some(hash) = hash.filter(|_| !orders.namesakes.contains(&package)) {
        *hash = format!("metadata=pgoforge-{package}").into();
    }
    args
}

fn without_crate_types(args: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let (mut rest, mut kinds) = (Vec::new(), Vec::new());
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        if arg == "--crate-type" {
            kinds.extend(args.next());
        } else {
            rest.push(arg);
        }
    }
    (rest, kinds)
}

/// Naming a linker makes rustc drop its bundled lld, so its default `cc` is replaced through PATH.
fn link_through(rustc: &mut std::process::Command, args: &[OsString], linker: &Path) {
    let names_linker = args
        .iter()
        .filter_map(|arg| arg.to_str())
        .any(|arg| arg.trim_start_matches("-C").trim_start_matches("--codegen=").starts_with("linker="));
    if names_linker {
        rustc.arg(format!("-Clinker={}", linker.display()));
    } else if let Some(folder) = linker.parent() {
        let mut path = OsString::from(folder);
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        rustc.env("PATH", path);
    }
}
