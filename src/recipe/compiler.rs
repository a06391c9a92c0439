//! `optimize.compiler`: a compiler for the subject's C and C++, and perhaps its version.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::values::{choice, deserialize_from_text};

choice! {
    /// The kind of compiler.
    CompilerKind { Auto = "auto", Own = "own", Clang = "clang", Gcc = "gcc" }
}

/// `auto`, `own`, `clang` or `gcc`, the last two with an optional version as in `clang-14`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompilerChoice {
    pub kind: CompilerKind,
    pub major: Option<u32>,
}

deserialize_from_text!(CompilerChoice);

impl FromStr for CompilerChoice {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let choice =
            Self { kind: name.trim_end_matches(['-', ' ']).parse()?, major: text[name.len()..].parse().ok() };
        match choice {
            Self { kind: CompilerKind::Auto | CompilerKind::Own, major: Some(_) } => {
                Err("only `clang` and `gcc` take a version, as in `clang-14`".into())
            }
            _ => Ok(choice),
        }
    }
}

impl fmt::Display for CompilerChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.kind, self.major.map(|major| format!("-{major}")).unwrap_or_default())
    }
}

impl Serialize for CompilerChoice {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
