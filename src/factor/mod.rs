//! The factors that take effect in a link. Each has one file, and one line in [`ALL`].

mod allocator;
mod bolt;
mod collector;
mod copies;
mod fold_code;
mod function_order;
mod huge_pages;
mod kind;
mod page_pool;
mod static_libraries;

pub use kind::{Choice, Effect, FinalBuild, Offer, PageUse, Unfit};

use crate::recipe::Optimize;

/// In the order in which they are raced and applied. Neighbours that name one race run in it together.
const ALL: [fn(&Optimize) -> Offer; 9] = [
    collector::offer,
    static_libraries::offer,
    page_pool::offer,
    allocator::offer,
    copies::offer,
    function_order::offer,
    fold_code::offer,
    huge_pages::offer,
    bolt::offer,
];

/// What each factor's key leaves open in this recipe.
pub fn offers(optimize: &Optimize) -> Vec<Offer> {
    ALL.iter().map(|offer| offer(optimize)).collect()
}
