//! Standing in for compilers and linkers: their flags, the cache of their work, the evidence that a
//! profile was applied, and link-time factors.
//!
//! A build finds a shim under each tool's name. The shim hands its call to [`Shims::serve`].

mod arguments;
mod cache;
mod caller;
mod compile;
mod compiler;
pub mod evidence;
mod inputs;
mod journal;
mod link;
mod machine_code;
mod plan;
// The library shares its wire format; the rest is compiled here only to be linted.
#[allow(dead_code)]
#[path = "program/main.rs"]
mod program;
mod relink;
mod rustc;
mod server;
mod setup;
mod swap;

pub use cache::VARIABLES;
pub use compiler::Compilers;
pub use inputs::{Reader, prerequisites};
pub use journal::{Seen, first_changed};
pub use link::libraries_named;
pub use machine_code::holds_lto_code;
pub use plan::Plan;
pub use relink::{Finishing, Link, LinkEdit, Reorder, TooFewCounts};
pub use setup::{CONFIGURING, ForC, ForRust, Shims, TESTING, Tool};
