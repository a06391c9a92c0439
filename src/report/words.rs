//! How reports spell times, shares, sizes and text from outside.

/// Shows control characters instead of sending them, so that a name cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A time with three or so figures, in a unit that suits it.
pub fn seconds(time: f64) -> String {
    match time {
        ..0.01 => format!("{:.2} ms", time * 1e3),
        ..1.0 => format!("{:.1} ms", time * 1e3),
        ..100.0 => format!("{time:.2} s"),
        _ => format!("{} min {} s", time as u64 / 60, time as u64 % 60),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub(crate) fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).to_string()
}
