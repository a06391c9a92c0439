//! Work for the cores that LTO leaves idle: the allocators, and the control build.

use std::sync::{Arc, OnceLock};
use std::thread::Scope;

use super::Session;
use super::factor::Factor;
use crate::builder::{Site, Variant};
use crate::error::{Error, Result, failed, survivable};
use crate::process::{Cancel, check_interrupt};
use crate::toolchain::allocator::{self, Allocator, Heap};

/// An error is kept as its text, and whether a run can survive it.
type Promise<T> = Arc<OnceLock<Result<T, (String, bool)>>>;

#[derive(Clone)]
pub struct Background {
    allocators: Vec<(Allocator, Promise<allocator::Built>)>,
    control: Promise<Option<Variant>>,
}

fn wait<T: Clone>(promise: &Promise<T>) -> Result<T> {
    let result = promise.wait().clone();
    check_interrupt()?;
    result.map_err(|(text, is_survivable)| match is_survivable {
        true => Error::Failed(text),
        false => Error::Io {
            action: "finish",
            path: "the work in the background".into(),
            cause: std::io::Error::other(text),
        },
    })
}

fn keep(error: Error) -> (String, bool) {
    (error.to_string(), !matches!(error, Error::Io { .. }))
}

fn allocators(session: &Session<'_>) -> impl Iterator<Item = Allocator> + use<> {
    let programs = &session.builder.project().programs;
    let only_libraries = !programs.is_empty() && programs.iter().all(|program| program.starts_with("lib"));
    Factor::wanted(session).into_iter().filter_map(move |factor| match factor {
        Factor::Allocator(allocator) if !only_libraries => Some(allocator),
        _ => None,
    })
}

fn has_control(session: &Session<'_>) -> bool {
    let build = &session.recipe.build;
    build.control != Some(false) && build.generic.is_some()
}

/// What would be built, for a plan.
pub fn describe(session: &Session<'_>) -> Vec<String> {
    let control = has_control(session).then(|| "the control: the project's own release build".to_string());
    let allocators = allocators(session).map(|allocator| format!("{allocator}, unless it is in the cache"));
    control.into_iter().chain(allocators).collect()
}

impl Background {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        session: &'scope Session<'_>,
        cancel: &'scope Cancel,
    ) -> Self {
        let project = session.builder.project();
        let allocators = allocators(session).map(|allocator| (allocator, Promise::default()));
        let background = Self { allocators: allocators.collect(), control: Promise::default() };
        let work = background.clone();
        scope.spawn(move || {
            cancel.adopt_thread();
            let site = Site { name: "control", ..session.site() };
            let control = has_control(session).then(|| site.build("control", &*session.builder, None, None));
            let control = control.transpose().map(|built| built.map(|built| built.variant));
            let _ = work.control.set(control.map_err(keep));
            for (allocator, promise) in work.allocators {
                let cc =
                    project.cc.as_ref().ok_or_else(|| failed!("the project's linker is not gcc or clang"));
                let _ = promise.set(
                    cc.and_then(|cc| {
                        allocator.build(
                            if project.system == "cargo" { Heap::Fast } else { Heap::Protected },
                            cc,
                            session.bundle.as_ref().map(|bundle| &*bundle.folder),
                            session.store(),
                        )
                    })
                    .map_err(keep),
                );
            }
        });
        background
    }

    pub fn allocator(&self, allocator: Allocator) -> Result<allocator::Built> {
        let found = self.allocators.iter().find(|(other, _)| *other == allocator);
        wait(&found.ok_or_else(|| failed!("{allocator} was not built"))?.1)
    }

    /// The project's own release build, where the generic build is a binary from elsewhere.
    pub fn control(&self) -> Result<Option<Variant>> {
        wait(&self.control)
    }

    /// Waits for all of it, so that nothing else runs while variants are timed.
    pub fn settle(&self) -> Result<()> {
        self.allocators.iter().try_for_each(|(_, promise)| survivable(wait(promise)).map(drop))?;
        self.control().map(drop)
    }
}
