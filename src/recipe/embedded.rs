//! The recipes and workloads that are compiled into pgoforge.

use include_dir::{Dir, include_dir};

pub(super) static PROFILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub(super) static WORKLOADS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/workloads");

/// The patterns that read compilers' own time reports, by name.
pub fn phase_patterns() -> std::collections::BTreeMap<String, String> {
    let text = WORKLOADS.get_file("phases.toml").and_then(|file| file.contents_utf8());
    toml::from_str(text.unwrap_or_default()).expect("a table of strings")
}
