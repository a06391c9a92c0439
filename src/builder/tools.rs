//! The names under which a build may call a C compiler and its tools, each taken by a shim.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::recipe::Build;
use crate::shim::Tool;
use crate::store::files;
use crate::toolchain::{CCompiler, debian_triple, is_foreign, llvm};

pub(super) struct Tools(pub BTreeMap<String, Tool>);

impl Tools {
    /// Only names that are on PATH anyway are taken, so that a build finds what it would without them.
    pub fn on_path() -> Self {
        static COMPILER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(\w+-(\w+-)?linux-\w+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[0-9.]+)?$")
                .expect("valid")
        });
        let mut tools = BTreeMap::new();
        for path in llvm::on_path() {
            let (name, real) =
                (files::name_of(&path), files::text_of(std::path::absolute(&path).unwrap_or(path)));
            let tool = match name.as_str() {
                // sccache's server would outlive the build, and keep its temporary folder for the user's own work.
                "ccache" | "sccache" => Tool::Aside,
                "date" => Tool::Date(real),
                _ if ["ar", "ranlib", "nm"].contains(&name.rsplit('-').next().unwrap_or_default()) => {
                    Tool::Forward(vec![real])
                }
                _ if name.contains(['c', '+']) && COMPILER.is_match(&name) => Tool::C(vec![real]),
                _ => continue,
            };
            tools.entry(name).or_insert(tool);
        }
        Self(tools)
    }

    /// Takes the name of the compiler that `words` start, and gives what the build is to call in their place.
    pub fn add(&mut self, words: &[String]) -> Vec<String> {
        let programs = words.iter().take_while(|word| !word.starts_with('-')).count().max(1);
        let name = files::name_of(words[programs - 1].as_ref());
        self.0.insert(name.clone(), Tool::C(words.into()));
        // The flags stay, because a build may record them. gcc refuses to read a specification file twice.
        [name]
            .into_iter()
            .chain(words[programs..].iter().filter(|flag| !flag.contains("specs")).cloned())
            .collect()
    }

    /// Makes `compiler` answer to every name of a compiler for its processor, whatever a Makefile says.
    pub fn overrule(&mut self, compiler: &CCompiler) {
        let arch = compiler.target.split('-').next().unwrap_or_default();
        for (name, tool) in self.0.iter_mut().filter(|(_, tool)| matches!(tool, Tool::C(_))) {
            // In a cross build the plain names are the build machine's own compilers.
            if if name.contains("-linux-") { name.starts_with(arch) } else { !is_foreign(&compiler.target) } {
                *tool = Tool::C(if name.contains("++") { &compiler.cxx } else { &compiler.cc }.clone());
            }
        }
    }

    /// Gives the build an `ar`, a `ranlib` and an `nm` that can read this compiler's objects for LTO.
    pub fn read_lto_of(&mut self, compiler: &CCompiler) {
        let triple = debian_triple(&compiler.target);
        for tool in ["ar", "ranlib", "nm"] {
            let Some(real) = compiler.binutil(tool) else { continue };
            let is_own =
                |name: &str| !name.contains("-linux-") && !name.contains("rust") || name.starts_with(&triple);
            let names =
                self.0.iter_mut().filter(|(name, _)| name.rsplit('-').next() == Some(tool) && is_own(name));
            names.for_each(|(_, own)| *own = Tool::Forward(vec![files::text_of(&real)]));
        }
    }
}

/// A variable as the build will see it.
pub(super) fn variable(build: &Build, name: &str) -> Option<String> {
    build.env.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.trim().is_empty())
}
