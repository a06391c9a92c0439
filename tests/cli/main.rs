//! The `pgoforge` command, against real toolchains. `cargo xtask test` installs them.

mod bitcode;
mod bolt;
mod build_systems;
mod call_targets;
mod cargo;
mod cargo_config;
mod commands;
mod docs;
mod factors;
mod faults;
mod fixture;
mod gates;
mod keeping;
mod library;
mod native;
mod outputs;
mod regressions;
mod reuse;
mod scale;
mod shipping;
mod soak;
mod sources;
mod stages;
mod study;
mod workloads;
