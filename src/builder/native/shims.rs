//! The names under which a build may call its compiler, each taken by a shim.

use std::collections::BTreeSet;

use regex::Regex;

use crate::builder::Site;
use crate::error::Result;
use crate::process::Log;
use crate::shim::orders::{Orders, Role};
use crate::store::files;
use crate::toolchain::{CCompiler, Family, Request, llvm};

fn compiler<'a>(request: &Request<'a>) -> &'a CCompiler {
    request.toolchain.c.as_ref().expect("a C project's toolchains have a C compiler")
}

/// What `CC` and `CXX` are set to. Build systems guess a compiler's kind from its name.
pub(super) fn names(request: &Request<'_>) -> [String; 2] {
    match compiler(request) {
        cross if crate::toolchain::is_foreign(&cross.target) => cross_names(cross),
        own => plain_names(own).map(String::from),
    }
}

fn plain_names(compiler: &CCompiler) -> [&'static str; 2] {
    if compiler.family == Family::Clang { ["clang", "clang++"] } else { ["gcc", "g++"] }
}

fn cross_names(compiler: &CCompiler) -> [String; 2] {
    plain_names(compiler).map(|name| format!("{}-{name}", crate::toolchain::debian_triple(&compiler.target)))
}

pub(super) fn orders(request: &Request<'_>, site: &Site<'_>) -> Orders {
    let mut orders = site.direct(compiler(request).orders(request, &site.root()), request);
    orders.compile.extend(request.optimize.flags.iter().cloned());
    orders
}

pub(super) fn install(request: &Request<'_>, site: &Site<'_>, log: &Log) -> Result<()> {
    let compiler = compiler(request);
    let mut orders = orders(request, site);
    let hooks = request.hooks(compiler.cmd(), &site.root(), log)?;
    orders.program.extend(hooks.program);
    orders.shared.extend(hooks.shared);
    stand_in(compiler, &orders, site)?;
    for tool in ["ar", "ranlib", "nm"] {
        let Some(real) = compiler.binutil(tool) else { continue };
        let forward = Orders { real: vec![files::text_of(real)], ..Orders::default() };
        let prefixed = format!("{}-{tool}", crate::toolchain::debian_triple(&compiler.target));
        for name in [tool.into(), format!("llvm-{tool}"), format!("gcc-{tool}"), prefixed] {
            site.store.install_shim(&site.path("shims").join(name), &forward)?;
        }
    }
    // A compiler cache steps aside, and the compiler's shim behind it is still found.
    let aside = Orders { role: Role::Aside, ..Orders::default() };
    let caches = ["ccache", "sccache"].into_iter().filter(|cache| which::which(cache).is_ok());
    caches.into_iter().try_for_each(|cache| site.store.install_shim(&site.path("shims").join(cache), &aside))
}

/// Makes the compiler that the recipe names the generic build's, whatever the Makefile says.
pub(super) fn install_plain(compiler: &CCompiler, site: &Site<'_>) -> Result<()> {
    stand_in(compiler, &Orders { real: CCompiler::path_maps(&site.root()).into(), ..Orders::default() }, site)
}

/// The generic build's static libraries are shipped, so it too must keep its folder's path to itself.
pub(super) fn install_path_maps(site: &Site<'_>) -> Result<()> {
    for name in ["cc", "c++", "gcc", "g++", "clang", "clang++"] {
        let Ok(real) = which::which(name) else { continue };
        let real = [files::text_of(real)].into_iter().chain(CCompiler::path_maps(&site.root())).collect();
        site.store.install_shim(&site.path("shims").join(name), &Orders { real, ..Orders::default() })?;
    }
    Ok(())
}

fn stand_in(compiler: &CCompiler, orders: &Orders, site: &Site<'_>) -> Result<()> {
    let arch = compiler.target.split('-').next().unwrap_or_default();
    let is_cross = crate::toolchain::is_foreign(&compiler.target);
    let triple = format!("({}-(\\w+-)?linux-\\w+-){}", regex::escape(arch), if is_cross { "" } else { "?" });
    let spelling =
        Regex::new(&format!(r"^{triple}(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?$")).expect("valid");
    let mut names: BTreeSet<_> = llvm::on_path()
        .iter()
        .map(|path| files::name_of(path))
        .filter(|name| spelling.is_match(name))
        .collect();
    // In a cross build the plain names are the build machine's own compilers.
    let plain = ["gcc", "g++", "clang", "clang++"].map(String::from);
    names.extend(if is_cross { cross_names(compiler).to_vec() } else { plain.into() });
    names.into_iter().try_for_each(|name| {
        let real = if name.contains("++") { &compiler.cxx } else { &compiler.cc };
        site.store.install_shim(
            &site.path("shims").join(name),
            &Orders { real: [real.clone(), orders.real.clone()].concat(), ..orders.clone() },
        )
    })
}
