//! pgoforge builds a program with profile-guided and link-time optimization, and proves that the
//! result is faster and still right.
//!
//! ```no_run
//! fn main() -> pgoforge::Result<()> {
//!     pgoforge::stop_on_signals()?;
//!     let record = pgoforge::Job::new(".")
//!         .train("{bin} check examples/large.src")
//!         .bench("{bin} check examples/other.src")
//!         .on_event(|event| eprintln!("{event:?}"))
//!         .run()?;
//!     print!("{}", record.summary());
//!     Ok(())
//! }
//! ```
//!
//! [`Job`] has a method for each command. [`record`] holds what they return.

#![warn(missing_docs)]

#[cfg(not(target_os = "linux"))]
compile_error!("pgoforge runs on Linux only");

// A module uses only those above it.
pub mod record;

mod error;

mod process;

mod store;

mod recipe;

mod source;

mod toolchain;

mod shim;

mod builder;

mod workload;

mod profile;

mod measure;

mod history;

mod report;

mod factor;

mod gate;

mod pipeline;

mod package;

mod lab;

mod job;

pub use error::{Error, Result};
pub use job::{Diagnosis, Finding, History, Job, Listing, ProfileDiff, ProfileSummary, Scaffold, generate};
pub use lab::Builds;
pub use pipeline::stages::Shard;
pub use pipeline::{Plan, PlannedStep};
pub use process::stop_on_signals;
pub use recipe::recipe_schema;
pub use record::{Event, Record};
pub use report::{printable, seconds};

/// The same cases on every run, and no files left behind.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
