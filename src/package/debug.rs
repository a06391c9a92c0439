//! Moving symbols and debug information to files of their own.

use std::path::Path;

use crate::error::Result;
use crate::process::Cmd;
use crate::store::{Store, files};
use crate::toolchain::elf::{Binary, Detail};
use crate::toolchain::{Missing, Package, SUGGESTED_LLVM, llvm};

/// Strips each binary under `root`, and leaves `NAME.debug` at the same place under `symbols`.
pub fn split(root: &Path, symbols: &Path, store: &Store) -> Result<()> {
    let log = store.log("split off the symbols")?;
    let has_symbols = |file: &_| {
        let path = root.join(file);
        !path.is_symlink() && Binary::read(&path).is_some_and(|binary| binary.detail != Detail::Stripped)
    };
    for file in files::walk(root)?.into_iter().filter(has_symbols) {
        // GNU's knows one processor only.
        let absent = || Missing::new(Package::Llvm(SUGGESTED_LLVM), "there is no llvm-objcopy").into_error();
        let objcopy = Cmd::new(llvm::installed("llvm-objcopy").into_iter().next().ok_or_else(absent)?);
        let (program, debug) = (root.join(&file), symbols.join(format!("{}.debug", file.display())));
        files::create_parent(&debug)?;
        objcopy.clone().arg("--only-keep-debug").args([&program, &debug]).logged(&log)?;
        objcopy.arg("--strip-all").path_arg("--add-gnu-debuglink=", &debug).arg(&program).logged(&log)?;
    }
    Ok(())
}
