//! Commands with placeholders. They are split once, so a path with spaces stays one word.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use super::origin::closest;
use super::values::deserialize_from_text;
use crate::store::files::text_of;

/// `{name}` or `{name.part}`, unless it is a shell's `${name}`.
pub(super) static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$?)\{([A-Za-z]+(?:\.[\w.+-]+)?)\}").expect("valid"));

const ALL: [&str; 21] = [
    "bin", "tree", "out", "input", "data", "scratch", "stdout", "source", "corpus", "prefix", "jobs", "cc",
    "cxx", "cflags", "ldflags", "recipe", "mode", "size", "seed", "env", "folder",
];
const SHELL_OPERATORS: [&str; 9] = ["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"];

/// A command as the user wrote it, split as a shell splits words.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CommandLine(Vec<String>);

deserialize_from_text!(CommandLine);

impl FromStr for CommandLine {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let words = shell_words::split(&text.replace("\r\n", "\n"))
            .map_err(|_| "this command has a quote that is never closed".to_string())?;
        let is_quoted =
            |word: &str| ["'", "\"", "\\"].iter().any(|mark| text.contains(&format!("{mark}{word}")));
        let is_operator = |word: &str| SHELL_OPERATORS.contains(&word) || word.starts_with(">/");
        if let Some(word) = words.iter().find(|word| is_operator(word) && !is_quoted(word)) {
            return Err(format!(
                "commands run with no shell, so `{word}` would be a plain argument; write `sh -c '...'` to get one"
            ));
        }
        if words.is_empty() { Err("this command is empty".into()) } else { Ok(Self(words)) }
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&shell_words::join(self.0.iter().map(|word| crate::process::redact(word))))
    }
}

impl CommandLine {
    pub fn words(&self) -> &[String] {
        &self.0
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.0.iter().any(|word| word.contains(&format!("{{{name}}}")))
    }

    pub fn is_cargo_test(&self) -> bool {
        matches!(&self.0[..], [cargo, test, ..] if cargo == "cargo" && test == "test")
    }
}

/// What each placeholder stands for.
#[derive(Clone, Debug, Default)]
pub struct Places(BTreeMap<String, Vec<String>>);

impl Places {
    pub fn with(self, name: &str, path: impl AsRef<Path>) -> Self {
        self.with_words(name, vec![text_of(path)])
    }

    /// A placeholder that becomes several arguments where it stands alone.
    pub fn with_words(mut self, name: &str, words: Vec<String>) -> Self {
        self.0.insert(name.into(), words);
        self
    }

    pub fn fill(&self, text: &str) -> String {
        self.fill_with(text, str::to_string)
    }

    /// As [`Places::fill`], passing each value through `escape`.
    pub fn fill_with(&self, text: &str, escape: impl Fn(&str) -> String) -> String {
        let value = |found: &Captures<'_>| match self.0.get(&found[2]) {
            Some(words) if found[1].is_empty() => escape(&words.join(" ")),
            _ => found[0].to_string(),
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }

    pub fn fill_words(&self, words: &[String]) -> Vec<String> {
        let alone = |word: &str| self.0.get(word.strip_prefix('{')?.strip_suffix('}')?).cloned();
        words.iter().flat_map(|word| alone(word).unwrap_or_else(|| vec![self.fill(word)])).collect()
    }

    /// Refuses a placeholder that has no value here, or that looks like a slip for one.
    /// Other text in braces, such as an awk program, is the user's own.
    pub fn check(&self, text: &str) -> Result<(), String> {
        for found in PLACEHOLDER.captures_iter(text).filter(|found| found[1].is_empty()) {
            let name = &found[2];
            if self.0.contains_key(name) {
                continue;
            }
            let names = || self.0.keys().map(String::as_str);
            if ALL.contains(&name.split('.').next().unwrap_or(name)) {
                let known: Vec<_> = names().map(|name| format!("{{{name}}}")).collect();
                return Err(format!("`{{{name}}}` has no value here; these have: {}", known.join(", ")));
            }
            let is_slip = |meant: &&str| {
                strsim::damerau_levenshtein(&name.to_lowercase(), meant) <= 1 || name.starts_with(meant)
            };
            if let Some(meant) = closest(name, names()).filter(is_slip) {
                return Err(format!("there is no placeholder `{{{name}}}`; did you mean `{{{meant}}}`?"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_is_never_split_or_filled_again() {
        let places = Places::default().with("bin", "/a b/{out}").with("out", "/o");
        let line: CommandLine = "{bin} -o '{out}/x y' ${out} {print}".parse().unwrap();
        assert_eq!(places.fill_words(line.words()), ["/a b/{out}", "-o", "/o/x y", "${out}", "{print}"]);
    }

    #[test]
    fn slips_and_shell_operators_are_named() {
        let places = Places::default().with("bin", "").with("out", "");
        assert!(places.check("{BIN}").unwrap_err().contains("did you mean `{bin}`"));
        assert!(places.check("{output}").unwrap_err().contains("did you mean `{out}`"));
        assert!(places.check("{input}").unwrap_err().contains("no value here"));
        assert_eq!(places.check("awk '{print}'"), Ok(()));
        assert!("{bin} > x".parse::<CommandLine>().unwrap_err().contains("no shell"));
        assert!("{bin} '>' x".parse::<CommandLine>().is_ok());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_without_known_placeholders_is_left_alone(text in "[{}$.a-z '\"\\\\é]{0,24}") {
            let places = Places::default().with("zzzzzzzzzzzzzzzzzzzzzzzzz", "x");
            prop_assert_eq!(places.fill(&text), text.clone());
            if let Ok(line) = text.parse::<CommandLine>() {
                prop_assert_eq!(line.to_string().parse::<CommandLine>(), Ok(line));
            }
        }
    }
}
