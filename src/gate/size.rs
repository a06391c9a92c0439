//! The recipe's limits on the size of the programs.

use super::evidence::Evidence;
use super::finding::pass_all;
use crate::error::Result;
use crate::recipe::Gates;
use crate::record::{Gate, Record};
use crate::report::bytes;

const REMEDY: &str = "Turn off a factor that adds to the size, such as `optimize.bolt`, or raise the limit.";

pub(super) fn check(evidence: &Evidence<'_>, record: &mut Record) -> Result<()> {
    pass_all(record, check_sizes(&evidence.recipe.gate, evidence.generic.size()?, evidence.variant.size()?))
}

pub fn check_sizes(limits: &Gates, generic: u64, size: u64) -> Option<Gate> {
    let growth = limits.max_size_growth.map(|growth| growth.limit(generic));
    let limit = limits.max_size.map(|size| size.0).into_iter().chain(growth).min()?;
    let fault = (size > limit)
        .then(|| format!("the programs take {}, past the limit of {}", bytes(size), bytes(limit)));
    Some(Gate::new("size", fault.as_slice(), REMEDY, format!("{}, within {}", bytes(size), bytes(limit))))
}
