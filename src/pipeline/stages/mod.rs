//! A run's stages as commands of their own. Each leaves one archive, from which the next can go on
//! in another folder or on another machine.

mod archives;
mod bench;
mod pack;
mod shards;

pub use bench::bench;
pub use pack::{check, pack_instrumented, pack_optimized};
pub use shards::{Shard, merge, train};
