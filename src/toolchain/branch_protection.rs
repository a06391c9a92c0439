//! The flags that let an object of ours keep a program's CET (IBT, SHSTK) or BTI and PAC marks.

/// A linker marks a program only if every object has the mark, so these never add one. Their
/// instructions do nothing on processors that lack the feature.
pub(super) fn flags(target: &str) -> Vec<String> {
    match target.split('-').next() {
        Some("x86_64" | "i686") => vec!["-fcf-protection=full".into()],
        Some("aarch64" | "aarch64_be") => vec!["-mbranch-protection=standard".into()],
        _ => Vec::new(),
    }
}
