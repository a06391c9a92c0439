//! The `pgoforge` command, against real toolchains. `cargo xtask test` installs them.

mod bitcode;
mod cargo;
mod commands;
mod docs;
mod factors;
mod faults;
mod fixture;
mod gates;
mod native;
mod reuse;
mod sources;
mod workloads;
