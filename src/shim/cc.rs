//! Stands in for a C or C++ compiler, whatever the build calls it and whichever flags it sets.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;
use std::{env, fs, io};

use super::orders::{CONFIGURING, Orders, Role, UNOPTIMIZED};
use super::{evidence, link, real};

/// Marks of a feature test, for builds that configure themselves out of pgoforge's sight.
const PROBES: [&str; 5] = ["conftest", "CMakeScratch", "CMakeTmp", "CompilerId", "meson-private"];

pub fn run(orders: &Orders, given: Vec<OsString>) -> io::Result<ExitStatus> {
    let has = |flags: &[&str]| given.iter().any(|arg| flags.iter().any(|flag| arg == flag));
    let compiles = given.iter().any(|arg| is_source(Path::new(arg)));
    let links = !has(&["-c", "-S", "-r"]);
    let has_input = compiles || has(&["-o"]) || given.iter().any(|arg| link::is_object(arg.as_ref()));
    if !has_input || has(&["-E", "-M", "-MM", "-S", "-fsyntax-only"]) || is_aside(orders, &given) {
        return real(orders, &given).status();
    }

    let optimizes = given.iter().any(|arg| arg.as_encoded_bytes().starts_with(b"-O"));
    if let Some(evidence) = orders.evidence.as_ref().filter(|_| compiles && !optimizes) {
        fs::write(evidence.join(UNOPTIMIZED), "")?;
    }
    let mut args: Vec<OsString> = Vec::new();
    if compiles || links {
        // A link takes its optimization level from the objects, unless it is given one.
        let level = |flag: &&String| compiles || !flag.starts_with("-O");
        args.extend(orders.defaults.iter().filter(level).map(OsString::from));
    }
    let moves = orders.role == Role::Gcc && compiles;
    args.extend(given.iter().map(|arg| if moves { within_build(orders, arg) } else { arg.clone() }));
    let mut add = |flags: &[String]| args.extend(flags.iter().map(OsString::from));
    // A build script may have passed `{cflags}` itself, and LLVM 14 refuses a repeated option.
    if !orders.compile.iter().all(|flag| has(&[flag])) {
        add(&orders.compile);
    }
    // `__FILE__` stays as it is in a build that spells its paths in full.
    if let Some(up) = way_up(orders).filter(|_| moves) {
        add(&[format!("-ffile-prefix-map={up}source/=")]);
    }
    if links {
        add(&orders.link);
        orders.lead(&mut args);
    }

    let capture = if links { link::Capture::begin(orders, &args)? } else { None };
    let mut compiler = real(orders, &args);
    compiler.args(capture.iter().flat_map(link::Capture::flags));
    let status = match orders.role {
        Role::Gcc if compiles => evidence::from_gcc(orders, &mut compiler)?,
        Role::Gcc => compiler.status()?,
        _ => evidence::from_llvm(orders, &mut compiler)?,
    };
    if let Some(capture) = capture.filter(|_| status.success()) {
        capture.finish(args)?;
    }
    Ok(status)
}

/// gcc knows counts by the paths that it was given, so a path within the build is made relative. A
/// profile then applies in a build at any other place.
fn within_build(orders: &Orders, arg: &OsString) -> OsString {
    let relative = || {
        let text = arg.to_str()?;
        let (flag, path) = text.split_at(if text.starts_with("-I") { 2 } else { 0 });
        Some(format!(
            "{flag}{}{}",
            way_up(orders)?,
            Path::new(path).strip_prefix(&orders.root).ok()?.display()
        ))
    };
    relative().map_or_else(|| arg.clone(), OsString::from)
}

/// From the current folder to the build's.
fn way_up(orders: &Orders) -> Option<String> {
    Some("../".repeat(env::current_dir().ok()?.strip_prefix(&orders.root).ok()?.components().count()))
}

pub fn is_source(path: &Path) -> bool {
    let endings = ["c", "cc", "cpp", "cxx", "c++", "C", "cp", "i", "ii", "m", "mm"];
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

/// Whether this call is a probe, or compiles C that only a Cargo build script will run.
fn is_aside(orders: &Orders, args: &[OsString]) -> bool {
    let root = orders.root.to_string_lossy();
    let folder = env::current_dir().unwrap_or_default().into_os_string();
    let is_probe = args.iter().chain([&folder]).any(|arg| {
        let arg = arg.to_string_lossy().replace(&*root, "");
        !arg.starts_with('-') && PROBES.iter().any(|mark| arg.contains(mark))
    });
    let out = env::var_os("OUT_DIR").unwrap_or_default();
    let for_host = orders.out_dirs.as_ref().is_some_and(|own| !Path::new(&out).starts_with(own));
    is_probe || for_host || env::var_os(CONFIGURING).is_some()
}
