//! Paired runs, and the statistics on them.

mod belief;
mod budget;
pub mod design;
pub mod growth;
mod pairs;
mod race;
mod samples;
mod sampling;
pub mod stats;
mod verdict;

pub use belief::Belief;
pub use budget::Budget;
pub use pairs::{Pairs, sides};
pub use race::{Challenger, Race, Standing, Timed};
pub use samples::{Samples, Series};
pub use sampling::{sample, sample_for_gate, sample_until};
pub use verdict::{Question, compare};
