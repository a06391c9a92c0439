//! Which compiler profiles a C project: its own, unless the recipe names another.

use crate::error::{Result, usage};
use crate::recipe::{CompilerKind, Optimize, Switch};
use crate::store::Store;
use crate::toolchain::{CCompiler, Family, Missing, Toolchain, is_foreign};

/// Another compiler may take other branches of an `#if`, or evaluate arguments in another order. Nothing
/// can show that it does not, so `auto` keeps the project's `own`, unless the recipe asks for what only
/// clang can give.
pub(super) fn toolchain(
    own: &CCompiler,
    optimize: &Optimize,
    store: &Store,
) -> Result<Result<Toolchain, Missing>> {
    let (kind, major) = (optimize.compiler.kind, optimize.compiler.major);
    // The two link options are lld's, which cannot do gcc's LTO.
    let needs_clang =
        optimize.context_sensitive || [optimize.function_order, optimize.fold_code].contains(&Switch::On);
    let family = match kind {
        CompilerKind::Clang => Family::Clang,
        CompilerKind::Gcc => Family::Gcc,
        CompilerKind::Auto if needs_clang => Family::Clang,
        CompilerKind::Auto | CompilerKind::Own => own.family,
    };
    if optimize.context_sensitive && family == Family::Gcc {
        return Err(usage!("`optimize.context-sensitive` needs clang"));
    }
    let found = match family {
        _ if family == own.family && major.is_none_or(|major| major == own.major) => {
            let found = own.clone().toolchain(optimize, store)?;
            return Ok(found.map(|toolchain| Toolchain { pin: Some("own".into()), ..toolchain }));
        }
        _ if is_foreign(&own.target) && own.family == Family::Gcc => {
            return Err(usage!("a cross build uses its own compiler; name another with `build.cc`"));
        }
        Family::Clang => own.clang_toolchain(major, optimize, store)?,
        Family::Gcc => match CCompiler::probe(&[optimize.compiler.to_string()], None)? {
            Ok(gcc) => gcc.in_place_of(own, None, optimize, store)?,
            Err(missing) => Err(missing),
        },
    };
    let pin = major.map(|_| optimize.compiler.to_string());
    Ok(found.map(|toolchain| Toolchain { pin: pin.or(toolchain.pin.clone()), ..toolchain }))
}
