//! Building against musl with a compiler that was made for glibc.

use std::path::Path;

use super::{CCompiler, Missing, Package};

/// The folders of its headers and of its libraries: Debian's, and those of musl's own install.
fn folders(cc: &CCompiler) -> Option<[String; 2]> {
    let triple = format!("{}-linux-musl", arch(cc));
    let debian = [format!("/usr/include/{triple}"), format!("/usr/lib/{triple}")];
    let others =
        ["/usr/lib/musl", "/usr/local/musl"].map(|root| [format!("{root}/include"), format!("{root}/lib")]);
    [debian].into_iter().chain(others).find(|[_, lib]| Path::new(lib).join("libc.a").exists())
}

fn arch(cc: &CCompiler) -> &str {
    cc.target.split('-').next().unwrap_or_default()
}

pub(super) fn missing(cc: &CCompiler) -> Option<Missing> {
    let package = Package::Debian(vec!["musl-tools".into()]);
    folders(cc).is_none().then(|| Missing::new(package, "musl's headers and libraries are not installed"))
}

/// For every call of the compiler, so that a project's feature tests see musl too.
pub(super) fn flags(cc: &CCompiler) -> Vec<String> {
    let [include, lib] = folders(cc).unwrap_or_default();
    let mut flags =
        vec!["-nostdinc".into(), format!("-isystem{include}"), format!("-isystem{}", cc.own_headers())];
    flags.extend([format!("-B{lib}"), format!("-L{lib}")]);
    flags.extend((cc.family == super::Family::Clang).then(|| "-Qunused-arguments".into()));
    flags.push(format!("-Wl,-dynamic-linker,/lib/ld-musl-{}.so.1", arch(cc)));
    flags
}
