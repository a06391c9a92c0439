//! Work for the cores that LTO leaves idle: the control build, and what factors can prepare.

use std::cell::Cell;
use std::thread::ScopedJoinHandle;

use super::basis::Basis;
use super::choices;
use crate::error::{Result, survivable};
use crate::process::Cancel;

pub struct Background<'scope>(Cell<Option<ScopedJoinHandle<'scope, Result<()>>>>);

impl Background<'_> {
    /// Waits for all of it, so that nothing else runs while variants are timed. Its results are in the store.
    pub fn settle(&self) -> Result<()> {
        self.0
            .take()
            .map_or(Ok(()), |work| work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

/// Runs `main`, and ends what is left of the work beside it.
pub fn beside<T>(
    basis: &Basis<'_>,
    races: bool,
    main: impl FnOnce(&Background<'_>) -> Result<T>,
) -> Result<T> {
    let (project, cancel) = (basis.builder.project(), Cancel::current().nested());
    let work = || {
        basis.control()?;
        let choices =
            if races { choices::open(basis.recipe) } else { choices::named(basis.recipe, basis.bundle) };
        // A factor that fails here fails again where it is wanted, and is reported there.
        choices.iter().try_for_each(|own| {
            survivable(own.factor.prepare(project, &basis.generic, basis.bundle, basis.store)).map(drop)
        })
    };
    std::thread::scope(|scope| {
        let result = main(&Background(Cell::new(Some(scope.spawn(|| cancel.over(work))))));
        cancel.cancel();
        result
    })
}
