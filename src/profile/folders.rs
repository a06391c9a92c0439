//! Where in the source a function of a profile lies. No profile says so in full.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::counts::demangle;
use super::function::Function;
use crate::process::Cmd;
use crate::store::{Store, files};
use crate::toolchain::Profiler;

pub struct Folders<'a> {
    profiler: &'a Profiler,
    /// Each C file, and its object.
    sources: Vec<(PathBuf, PathBuf)>,
    /// For each function that clang's objects export, the number of its source.
    exported: OnceCell<HashMap<String, usize>>,
}

impl<'a> Folders<'a> {
    /// The objects' paths are within `store`.
    pub fn new(profiler: &'a Profiler, mut sources: Vec<(PathBuf, PathBuf)>, store: &Store) -> Self {
        sources.iter_mut().for_each(|(_, object)| *object = store.path("").join(&object));
        Self { profiler, sources, exported: OnceCell::new() }
    }

    /// Its folder, or for Rust its module.
    pub fn of(&self, function: &Function) -> Option<String> {
        if let Some(module) = module_of(&function.symbol) {
            return Some(module);
        }
        let file = match function.file.as_deref().map(Path::new) {
            Some(header) if header.is_absolute() => header.into(),
            Some(spelled) => {
                let tail: PathBuf =
                    spelled.components().filter(|part| matches!(part, Component::Normal(_))).collect();
                let tail = tail.strip_prefix("source").unwrap_or(&tail);
                let known =
                    self.sources.iter().map(|(source, _)| &**source).find(|source| source.ends_with(tail));
                known.unwrap_or(tail).to_path_buf()
            }
            None => self.sources[*self.exported.get_or_init(|| self.list()).get(&function.symbol)?].0.clone(),
        };
        let folder = files::text_of(file.parent()?);
        Some(if folder.is_empty() { "./".into() } else { folder + "/" })
    }

    /// This is only advice, so an object that cannot be read is passed over.
    fn list(&self) -> HashMap<String, usize> {
        let Profiler::Llvm(profdata) = self.profiler else { return HashMap::new() };
        let nm = Cmd::new(profdata.home().join("llvm-nm")).args(["--defined-only", "--extern-only", "-j"]);
        let each = self.sources.iter().enumerate().flat_map(|(number, (_, object))| {
            let names = nm.clone().arg(object).read().unwrap_or_default();
            Vec::from_iter(names.lines().map(|name| (name.trim_start_matches("__profc_").into(), number)))
        });
        each.collect()
    }
}

/// A Rust function's crate, and the module below that.
fn module_of(symbol: &str) -> Option<String> {
    // Rust's older names are C++ names that end in a hash.
    rustc_demangle::try_demangle(symbol)
        .ok()
        .filter(|_| symbol.starts_with("_R") || symbol.contains("17h"))?;
    let name = demangle(symbol);
    let path =
        name.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).find(|word| word.contains("::"))?;
    let parts: Vec<_> = path.trim_end_matches(':').split("::").collect();
    Some(parts[..parts.len().saturating_sub(1).clamp(1, 2)].join("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rust_function_is_placed_in_its_module() {
        let symbols = ["_ZN3app5parse3lex4next17h0123456789abcdefE", "_RNvCs1234_3app4main", "_ZN1a1bEv"];
        assert_eq!(symbols.map(module_of), [Some("app::parse".into()), Some("app".into()), None]);
    }
}
