//! Regular expressions that read times from what a program prints.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytesize::ByteSize;
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::{Serialize, Serializer};

use super::embedded;
use super::values::deserialize_from_text;

/// The name of the group that holds a time, with its unit in seconds.
const UNITS: [(&str, f64); 4] = [("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)];

/// A regular expression, in which `^` and `$` match at each line.
#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.0.as_str())
    }
}

impl FromStr for Pattern {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| format!("this is not a regular expression\n{error}"))
    }
}

/// A pattern with a group for a time, and perhaps for `phase` and `memory`; or a built-in one's name.
#[derive(Clone, Debug, Serialize)]
pub struct TimePattern(pub Pattern);

deserialize_from_text!(Pattern, TimePattern);

impl FromStr for TimePattern {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let shipped: BTreeMap<String, String> = embedded::phase_patterns();
        let pattern = Self(shipped.get(&text.to_lowercase()).map_or(text, String::as_str).parse()?);
        if UNITS.iter().any(|(unit, _)| pattern.has(unit)) {
            return Ok(pattern);
        }
        let names: Vec<_> = shipped.keys().map(String::as_str).collect();
        Err(format!(
            "give a pattern with a group named `s`, `ms`, `us` or `ns`, as in 'took (?<ms>[0-9.]+)', or one of: {}",
            names.join(", ")
        ))
    }
}

/// One match of a [`TimePattern`].
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub phase: String,
    pub seconds: f64,
    pub memory: u64,
}

impl TimePattern {
    pub fn has(&self, group: &str) -> bool {
        self.0.0.capture_names().flatten().any(|name| name == group)
    }

    pub fn read<'a>(&'a self, output: &'a [u8]) -> impl Iterator<Item = Reading> + 'a {
        self.0.0.captures_iter(output).filter_map(|found| reading(&found))
    }
}

fn reading(found: &Captures<'_>) -> Option<Reading> {
    let group = |name| Some(String::from_utf8_lossy(found.name(name)?.as_bytes()).trim().to_string());
    // `1:02.5` is a clock's reading.
    let number = |text: String| {
        text.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))
    };
    let seconds = UNITS.iter().find_map(|(name, unit)| Some(number(group(name)?)? * unit));
    Some(Reading {
        phase: group("phase").unwrap_or_default(),
        seconds: seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0)?,
        memory: group("memory")
            .and_then(|text| text.parse::<ByteSize>().ok())
            .map_or(0, |size| size.as_u64()),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn clocks_and_units_are_read_as_seconds() {
        let pattern: TimePattern = "Crystal".parse().unwrap();
        let line = b"Parse:   \rSemantic (main):   00:01:02.500000000 (  98.00MB)\r\n";
        let expected = Reading { phase: "Semantic (main)".into(), seconds: 62.5, memory: 98_000_000 };
        assert_eq!(pattern.read(line).collect::<Vec<_>>(), [expected]);
        assert!("ms=([0-9]+)".parse::<TimePattern>().unwrap_err().contains("group named"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_is_printed_a_time_is_a_finite_number(text in "(t=(inf|NaN|-1|1e999|[0-9:.]{0,6}) )*") {
            static PATTERN: std::sync::LazyLock<TimePattern> = std::sync::LazyLock::new(|| r"t=(?<ms>\S*)".parse().unwrap());
            prop_assert!(PATTERN.read(text.as_bytes()).all(|found| (0.0..1e9).contains(&found.seconds)));
        }
    }
}
