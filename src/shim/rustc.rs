//! Standing between Cargo and rustc.
//!
//! Flags added here come after the user's own, wherever Cargo took those from. Cargo's profile is
//! left alone, so the crates that only the build machine runs are built once for all variants.

use std::path::PathBuf;

use super::caller::{Answer, Caller};
use super::evidence;
use super::journal::{Compiled, Entry, Journal};
use super::setup::{ForRust, Shims};
use crate::error::{At, Result, failed};
use crate::process::Need;
use crate::store::{Key, files};

/// Tell the linker's shim which linker rustc would have run, and where the program's bitcode is.
const LINKER: &str = "PGOFORGE_LINKER";
const BITCODE: &str = "PGOFORGE_BITCODE";
/// About how much memory LTO takes for each byte of the libraries that it reads.
const LTO_MEMORY: u64 = 10;

/// The real linker, if it is rustc that calls.
pub(super) fn linker(caller: &Caller) -> Option<Vec<String>> {
    Some(vec![caller.variable(LINKER)?.into()])
}

pub(super) fn bitcode(caller: &Caller) -> Option<PathBuf> {
    caller.variable(BITCODE).map(PathBuf::from)
}

pub(super) fn answer(
    shims: &Shims<'_>,
    caller: &mut Caller,
    wrapper: &[String],
    journal: &Journal<'_>,
) -> Result<Answer> {
    let rust = shims.rust.as_ref().ok_or_else(|| failed!("this build has no Rust in it"))?;
    let (flags, given) = (&rust.flags, caller.args.clone());
    let for_target = given.iter().any(|arg| arg == "--target");
    let with = |added: &[String]| Answer::Instead([wrapper, &given, added].concat());
    // Cargo sets this when it compiles a crate, and not for its own or a build script's probes.
    let Some(name) = caller.variable("CARGO_CRATE_NAME").map(String::from) else {
        let asks_cfg = for_target && given.iter().any(|arg| arg == "--print=cfg");
        return Ok(with(if asks_cfg { &flags.defaults } else { &[] }));
    };
    // A macro that starts another build would wait for the share that this one holds.
    if !for_target || caller.variable(LINKER).is_some() {
        caller.hide_shims(&shims.folder());
        return Ok(with(&rust.host_flags));
    }
    let tmp = shims.root.join("tmp");
    let scratch = tempfile::tempdir_in(&tmp).at("create a folder in", &tmp)?;
    let through_shim = link_through(shims, caller)?;
    let mut calls = match flags.compile.is_empty() {
        true => vec![[&given[..], &flags.defaults].concat()],
        false => profiled(rust, caller, &name),
    };
    let has_lto = calls[0].iter().any(|arg| ["-Clto=fat", "-Clto=thin"].contains(&arg.as_str()));
    if has_lto && rust.keeps_bitcode {
        caller.set(BITCODE, scratch.path().join("program.bc"));
        calls[0].push(format!("--emit=llvm-bc={}/program.bc", scratch.path().display()));
    }
    let libraries = given.iter().filter_map(|arg| arg.strip_prefix("dependency=")).filter(|_| has_lto);
    let size: u64 = libraries.flat_map(|folder| files::size(folder.as_ref())).sum();
    let _share = Need::Large(size * LTO_MEMORY).wait();
    let (list, mut applied) = (scratch.path().join("applied"), Vec::new());
    for args in calls {
        match caller.sift(&[wrapper, &args, &through_shim].concat(), &list)? {
            0 => applied.extend(evidence::from_llvm(&list)?.0),
            status => return Ok(Answer::Exit(status)),
        }
    }
    let unit = given.iter().find(|arg| arg.starts_with("metadata="));
    let id = Key::new("crate").with(&name).with(&unit).digest();
    journal.add(&Entry::Compiled(id, Compiled { source: name, applied, ..Compiled::default() }))?;
    Ok(Answer::Exit(0))
}

/// rustc refuses LTO for a crate that is also built as an rlib, so the two are made apart, the linked one
/// first. A `dylib` takes no LTO, and must come from the same compilation as its rlib.
fn profiled(rust: &ForRust, caller: &Caller, name: &String) -> Vec<Vec<String>> {
    let package = caller.variable("CARGO_PKG_NAME").unwrap_or_default().to_string();
    let (mut given, mut args, mut kinds) = (caller.args.iter(), Vec::new(), Vec::new());
    while let Some(arg) = given.next() {
        if arg == "--crate-type" {
            kinds.extend(given.next());
        } else if arg.starts_with("metadata=") && !rust.namesakes.contains(&package) {
            // Cargo's own goes into every symbol's name, and changes with any version, feature or profile
            // setting. A profile knows functions by name, so it would apply to one release only.
            args.push(format!("metadata=pgoforge-{package}"));
        } else {
            args.push(arg.clone());
        }
    }
    let (libraries, linked): (Vec<_>, Vec<_>) =
        kinds.into_iter().partition(|kind| ["lib", "rlib", "dylib"].contains(&kind.as_str()));
    let call = |kinds: &[&String], extra: &[String]| {
        let kinds: Vec<_> = kinds.iter().flat_map(|kind| ["--crate-type".into(), kind.to_string()]).collect();
        [&args[..], &kinds, &rust.flags.defaults, &rust.flags.compile, extra].concat()
    };
    let link =
        (libraries.is_empty() || rust.published.contains(name)).then(|| call(&linked, &rust.flags.link));
    link.into_iter().chain((!libraries.is_empty()).then(|| call(&libraries, &rust.flags.library))).collect()
}

/// The flags that make rustc link through a shim. Naming a linker makes it drop its bundled lld, so its
/// default `cc` is left to be found on PATH.
fn link_through(shims: &Shims<'_>, caller: &mut Caller) -> Result<Vec<String>> {
    let value = |arg: &String| {
        Some(
            arg.trim_start_matches("-C")
                .trim_start_matches("--codegen=")
                .strip_prefix("linker=")?
                .to_string(),
        )
    };
    let named = caller.args.iter().rev().find_map(value);
    let path = std::env::split_paths(caller.variable("PATH").unwrap_or_default())
        .filter(|own| *own != shims.folder());
    let linker = named.as_deref().unwrap_or("cc");
    let real =
        which::which_in(linker, std::env::join_paths(path).ok(), &caller.folder).unwrap_or(linker.into());
    caller.set(LINKER, &real);
    // rustc infers a linker's kind from its name, and finds its own lld by that name alone.
    let (Some(_), true) = (named, real.is_absolute()) else { return Ok(Vec::new()) };
    let shim = shims.folder().join("linkers").join(files::name_of(&real));
    Ok(vec![format!("-Clinker={}", shims.install_below(&shim)?.display())])
}
