//! Checks that each of the library's modules uses only those that `lib.rs` declares above it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub fn check() -> Result<()> {
    let source = crate::root().join("src");
    let library = std::fs::read_to_string(source.join("lib.rs"))?;
    let declared = |line: &str| {
        Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.trim_end_matches(';').to_string())
    };
    let layers: Vec<_> = library.lines().filter_map(declared).collect();
    let mut faults = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for file in rust_files(&source.join(layer))? {
            let text = std::fs::read_to_string(&file)?;
            let uses = |other: &&String| text.contains(&format!("crate::{other}::"));
            faults.extend(
                layers[index + 1..]
                    .iter()
                    .filter(uses)
                    .map(|other| format!("{} uses `{other}`", file.display())),
            );
        }
    }
    ensure!(faults.is_empty(), "imports must run one way:\n{}", faults.join("\n"));
    Ok(())
}

fn rust_files(module: &Path) -> Result<Vec<PathBuf>> {
    if !module.is_dir() {
        return Ok([module.with_extension("rs")].into_iter().filter(|file| file.exists()).collect());
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(module)? {
        files.extend(rust_files(&entry?.path())?);
    }
    Ok(files)
}
