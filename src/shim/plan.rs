//! What the project's own build showed about its calls, so that the profiled builds can treat each
//! one for what it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::journal::Seen;
use crate::error::Result;
use crate::store::{Digest, files};
use crate::toolchain::elf::code_digest;

/// What is to be done with a compilation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Treatment {
    /// Its object goes into a link as it is.
    Whole,
    /// Its object may be rewritten or combined on its way to a link, by tools that need machine code.
    WithoutLto,
    /// Its object is only looked at, as by a feature test, or is installed for others to link.
    Plain,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub(super) compiles: BTreeMap<Digest, Treatment>,
    /// Whether a compilation that the plan does not know is no part of the subject.
    pub(super) knows_all: bool,
    /// The links whose products are not shipped, each with the state under which the cache has its product.
    #[serde(skip)]
    pub(super) throwaway: BTreeMap<Digest, Digest>,
    /// For each link's output: the shared libraries that it needs.
    pub libraries: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The compiler that made most of what is shipped.
    pub compiler: Option<Vec<String>>,
    /// Whether every program's link was seen.
    pub is_complete: bool,
}

impl Plan {
    /// `seen` made `tree`, with these `programs`.
    pub fn of(seen: &Seen, tree: &Path, programs: &[PathBuf]) -> Result<Self> {
        let all = files::walk(tree)?;
        let shipped_code: BTreeSet<_> = all.iter().filter_map(|file| code_digest(&tree.join(file))).collect();
        let (shipped, throwaway): (Vec<_>, Vec<_>) = seen
            .linked
            .iter()
            .partition(|(_, link)| link.code.iter().any(|code| shipped_code.contains(code)));
        let is_accounted_for = |program: &PathBuf| {
            let program = tree.join(program);
            code_digest(&program).is_none() || seen.link_of(&program).is_some()
        };
        let is_complete = !shipped.is_empty() && programs.iter().all(is_accounted_for);

        let linked: BTreeSet<_> = seen.linked.iter().flat_map(|(_, link)| &link.objects).collect();
        let wanted: BTreeSet<_> = shipped.iter().flat_map(|(_, link)| &link.objects).collect();
        let made: BTreeSet<_> = seen.compiled.values().map(|compiled| &compiled.object).collect();
        let others =
            if is_complete && wanted.is_subset(&made) { Treatment::Plain } else { Treatment::WithoutLto };
        let treatment = |object| if linked.contains(object) { Treatment::Whole } else { others };

        let mut uses = BTreeMap::<_, usize>::new();
        for compiled in seen.compiled.values().filter(|compiled| wanted.contains(&compiled.object)) {
            *uses.entry(&compiled.compiler).or_default() += 1;
        }
        let throwaway = throwaway.iter().filter(|_| is_complete);
        Ok(Self {
            compiles: seen.compiled.iter().map(|(id, own)| (id.clone(), treatment(&own.object))).collect(),
            throwaway: throwaway.map(|(id, link)| (id.clone(), link.state.clone())).collect(),
            libraries: shipped
                .iter()
                .map(|(_, link)| (link.output.clone(), link.libraries.clone()))
                .collect(),
            compiler: uses.into_iter().max_by_key(|(_, count)| *count).map(|(words, _)| words.clone()),
            knows_all: false,
            is_complete,
        })
    }

    /// Whether other tools may change an object on its way to a link.
    pub(super) fn rewrites_objects(&self) -> bool {
        self.compiles.values().any(|treatment| *treatment == Treatment::WithoutLto)
    }

    /// For a build whose links are all made for real, because the project's tests are among them.
    pub fn with_every_link(&self) -> Self {
        Self { throwaway: BTreeMap::new(), knows_all: self.is_complete, ..self.clone() }
    }

    /// For a build against another C library.
    pub fn without_libraries(&self) -> Self {
        Self { libraries: BTreeMap::new(), ..self.clone() }
    }

    /// For C inside a crate, whose objects rustc repacks.
    pub fn with_every_object(&self) -> Self {
        Self { compiles: BTreeMap::new(), ..self.clone() }
    }
}
