//! Another allocator in the place of `malloc`.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::kind::{Choice, Effect, Factor, FinalBuild, INVASIVE, Offer, PageUse, Program, Unfit, c_compiler};
use crate::builder::{Project, Variant};
use crate::error::Result;
use crate::profile::bundle::Bundle;
use crate::recipe::Optimize;
use crate::store::{Key, Store, files};
use crate::toolchain::allocator::{self, Allocator, Built, Heap};
use crate::toolchain::{elf, heap_users};

const HAS_HUGE_PAGES: &str = include_str!("has_huge_pages.c");

#[derive(Clone, Copy)]
struct Malloc {
    allocator: Allocator,
    /// Whether it hands every call to glibc where the kernel gives none.
    needs_huge_pages: bool,
}

const MIMALLOC: Malloc = Malloc { allocator: Allocator::Mimalloc, needs_huge_pages: false };
const ON_HUGE_PAGES: Malloc = Malloc { needs_huge_pages: true, ..MIMALLOC };
const JEMALLOC: Malloc = Malloc { allocator: Allocator::Jemalloc, ..MIMALLOC };

pub(super) fn offer(optimize: &Optimize) -> Offer {
    let all = [MIMALLOC, ON_HUGE_PAGES, JEMALLOC];
    let mut offer = Offer::among(("allocator", "system"), "allocators", all, &optimize.allocator.to_string());
    // The second only stands in for the first. jemalloc takes half a minute to build, and has won on no subject.
    offer.choices[1..].iter_mut().for_each(|choice| choice.is_raced = false);
    offer
}

impl fmt::Display for Malloc {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.allocator, if self.needs_huge_pages { "-on-huge-pages" } else { "" })
    }
}

fn build(
    allocator: Allocator,
    has_c: bool,
    project: &Project,
    bundle: Option<&Bundle>,
    store: &Store,
) -> Result<Built> {
    let heap = if has_c { Heap::Protected } else { Heap::Fast };
    allocator.build(heap, c_compiler(project)?, bundle.map(|bundle| &*bundle.folder), store)
}

/// Whether any of its code, or of the libraries that it loads, could free a block twice.
fn has_c(build: &FinalBuild<'_>, program: &Program<'_>) -> Result<bool> {
    let is_runtime = |name: &String| crate::toolchain::is_runtime_library(name);
    let key = Key::new("has C").with(&build.built.key()).with(&program.index);
    let is_linked_in =
        || build.store.quiet_step(key, |_| Ok(!elf::is_all_rust(&build.with_symbols(program)?)));
    Ok(!program.binary.needed.iter().all(is_runtime) || build.project.has_c && is_linked_in()?.facts)
}

impl Factor for Malloc {
    fn risk(&self) -> f64 {
        INVASIVE
    }

    fn page_use(&self) -> PageUse {
        match (self.allocator, self.needs_huge_pages) {
            (_, true) => PageUse::Needs,
            (Allocator::Mimalloc, false) => PageUse::Prefers(Some(Arc::new(ON_HUGE_PAGES))),
            (Allocator::Jemalloc, false) => PageUse::Prefers(None),
        }
    }

    fn value(&self) -> String {
        self.to_string()
    }

    fn check_tools(&self, project: &Project) -> Result<()> {
        c_compiler(project).map(drop).map_err(|error| error.during(self))
    }

    fn prepare(
        &self,
        project: &Project,
        generic: &Variant,
        bundle: Option<&Bundle>,
        store: &Store,
    ) -> Result<()> {
        let only_libraries =
            !project.programs.is_empty() && project.programs.iter().all(|own| own.starts_with("lib"));
        let has_c = || project.has_c && !generic.paths().iter().all(|program| elf::is_all_rust(program));
        if only_libraries { Ok(()) } else { build(self.allocator, has_c(), project, bundle, store).map(drop) }
    }

    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        let key = Key::new("allocator's precondition").with(&build.built.key()).with(&program.index);
        let step = build.store.quiet_step(key, |_| {
            // A Rust crate defines this only for a `#[global_allocator]`.
            if build.built.applied()?.iter().any(|function| function.contains("___rust_alloc ")) {
                return Ok((
                    Some("the program has an allocator of its own (`#[global_allocator]`)".into()),
                    None,
                ));
            }
            let tree = build.built.unfinished().tree;
            let all: Vec<_> = files::walk(&tree)?.iter().map(|file| tree.join(file)).collect();
            let obstacle = allocator::obstacle(&build.with_symbols(program)?, &program.binary);
            Ok((obstacle, heap_users::hazard(&all)?.map(|hazard| hazard.to_string())))
        })?;
        let (obstacle, hazard) = step.facts;
        let is_unprotected = self.allocator == Allocator::Jemalloc && has_c(build, program)?;
        let hazard = hazard.or(is_unprotected.then(|| "it would not notice a double free".into()));
        let has_no_way_back =
            "a static program could not go back to libc's under a limit on its address space";
        let hazard = hazard.or(program.binary.is_static.then(|| has_no_way_back.into()));
        Ok(obstacle.map(Unfit::Cannot).or(hazard.map(Unfit::Unproven)))
    }

    fn apply(
        &self,
        final_build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let FinalBuild { project, bundle, store, .. } = *final_build;
        let with_c =
            programs.iter().map(|program| has_c(final_build, program)).collect::<Result<Vec<_>>>()?;
        let built = build(self.allocator, with_c.contains(&true), project, bundle, store)?;
        let mut objects = vec![built.object];
        if self.needs_huge_pages {
            objects.push(c_compiler(project)?.object(HAS_HUGE_PAGES, &[], store)?);
        }
        effect.edit_each(programs, |edit| {
            edit.first.extend(objects.iter().cloned());
            edit.flags.push("-pthread".into());
        });
        effect.notices.push((format!("{}.txt", self.allocator), built.licence));
        effect.carried.push(built.archive);
        Ok(())
    }

    fn confirm(&self, linked: &Path) -> Result<Option<String>> {
        Ok(heap_users::hidden_functions(linked)?.map(|hazard| hazard.to_string()))
    }
}
