//! Output as it is compared: in lines, without what may differ between two builds that both work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{NoExpand, Regex};

use super::Workload;
use crate::builder::Variant;
use crate::error::{At, Result};
use crate::source::cargo_home;
use crate::store::{Digest, Key, Store, files};

/// Output is read in lines, and a longer one in pieces.
const LONGEST_LINE: u64 = 16 << 20;
/// What follows a word such as `took`: a number, a time or an address, and any unit of time.
const FIGURE: &str = r"\W+\d[\w.,:+-]*( [nuµm]?s\b)?";

/// A time or a size. One that a coarse clock kept steady may still differ in a faster build.
const MEASURE: &str = r"\d[\d.,]* ?(([nuµm]?s|secs?|seconds|min|[kKMG]i?B)\b|%)";

/// For a stream, by the name of its part: the words whose figures differ from run to run.
pub type Varying = BTreeMap<String, BTreeSet<String>>;

impl Workload {
    /// Makes the paths that tell variants apart equal, and drops what the recipe ignores
    /// and the figures after the `varying` words.
    pub(super) fn rules(&self, variant: &Variant, varying: &Varying, store: &Store) -> Rules {
        let literal = |path: &Path, end: &str| {
            Regex::new(&regex::escape(&(files::text_of(path) + end))).expect("escaped")
        };
        let programs = variant.paths();
        let mut rules: Vec<_> = programs.iter().map(|program| (literal(program, ""), "{bin}")).collect();
        // An existing binary's folder may be the project's or `/usr`, and so is no mark of a variant.
        if variant.tree.starts_with(store.path("steps"))
            || !self.spec.folder.starts_with(&variant.tree) && variant.tree.components().count() > 2
        {
            rules.push((literal(&variant.tree, ""), "{tree}"));
        }
        rules.push((literal(&store.path("build/source"), "/"), ""));
        rules.push((literal(&store.path("build"), ""), "."));
        rules.push((literal(&cargo_home(), "/"), "cargo/"));
        let keyed = regex::escape(&files::text_of(store.path(""))) + "(steps|scratch)/[0-9a-f]{16}";
        rules.push((Regex::new(&keyed).expect("escaped"), "{work}"));
        // A record's digests are compared in other checkouts too.
        rules.extend(self.spec.folder.parent().map(|_| (literal(&self.spec.folder, "/"), "")));
        let times = [&self.spec.time, &self.spec.phase_pattern].into_iter().flatten();
        rules.extend(times.map(|pattern| (pattern.0.0.clone(), "")));
        rules.extend(
            self.spec
                .ignore
                .iter()
                .map(|pattern| (Regex::new(pattern).expect("checked with the recipe"), "")),
        );
        let figures = |(part, words): (&String, &BTreeSet<String>)| {
            let each: String =
                words.iter().map(|word| format!(r"\b{}{FIGURE}|", regex::escape(word))).collect();
            (part.clone(), (Regex::new(&(each + MEASURE)).expect("escaped"), ""))
        };
        Rules { common: rules, of_part: varying.iter().map(figures).collect() }
    }
}

type Rule = (Regex, &'static str);

pub(super) struct Rules {
    common: Vec<Rule>,
    of_part: BTreeMap<String, Rule>,
}

impl Rules {
    /// The digest of what these rules leave of a file, and whether that is more than white space.
    pub fn digest(&self, part: &str, path: &Path) -> Result<(Digest, bool)> {
        let (mut key, mut has_text) = (Key::default(), false);
        for line in self.lines(part, path)? {
            let line = line.at("read", path)?;
            has_text |= !line.trim_ascii().is_empty();
            key.feed(&line);
        }
        Ok((key.digest(), has_text))
    }

    fn lines(&self, part: &str, path: &Path) -> Result<impl Iterator<Item = std::io::Result<Vec<u8>>>> {
        let mut reader = BufReader::new(File::open(path).at("read", path)?);
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            (&mut reader)
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)
                .map(|count| (count > 0).then(|| self.apply(part, line)))
                .transpose()
        }))
    }

    fn apply(&self, part: &str, mut line: Vec<u8>) -> Vec<u8> {
        let ending = line.pop_if(|last| *last == b'\n');
        for (pattern, replacement) in self.common.iter().chain(self.of_part.get(part)) {
            if let std::borrow::Cow::Owned(changed) =
                pattern.replace_all(&line, NoExpand(replacement.as_bytes()))
            {
                line = changed;
            }
        }
        line.extend(ending);
        line
    }
}

/// Where two files part ways.
pub(super) struct Difference {
    /// From 0.
    number: usize,
    /// How many bytes come before the lines.
    start: usize,
    lines: [Option<Vec<u8>>; 2],
}

impl Difference {
    /// Each file is read by its own rules.
    pub fn first(part: &str, sides: [(&Path, &Rules); 2]) -> Result<Option<Self>> {
        let [one, other] = sides.map(|(path, rules)| rules.lines(part, path));
        let (mut one, mut other, mut start) = (one?.flatten(), other?.flatten(), 0);
        for number in 0.. {
            match [one.next(), other.next()] {
                [None, None] => break,
                [Some(line), Some(same)] if line == same => start += line.len(),
                lines => return Ok(Some(Self { number, start, lines })),
            }
        }
        Ok(None)
    }

    fn shared(&self) -> usize {
        let [one, other] = self.lines.each_ref().map(|line| line.iter().flatten());
        one.zip(other).take_while(|(one, other)| one == other).count()
    }

    /// The word before the figure in which the lines first differ, if that is where they do.
    pub fn word(&self) -> Option<String> {
        static PHRASE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!(r"\b([A-Za-z_]{{2,}})({FIGURE})")).expect("valid"));
        let shared = self.shared();
        let [one, other] = self.lines.each_ref().map(|line| {
            let mut phrases = PHRASE.captures_iter(line.as_ref()?);
            let phrase = phrases.find(|phrase| {
                phrase.get(2).is_some_and(|figure| (figure.start()..=figure.end()).contains(&shared))
            })?;
            Some(String::from_utf8_lossy(&phrase[1]).into_owned())
        });
        one.filter(|word| Some(word) == other.as_ref())
    }

    /// A short piece of each line. `mask` sees a line whole, since it would not know a part of a secret.
    pub fn shown(mut self, mask: impl Fn(&str) -> String) -> [String; 2] {
        let is_text = |line: &[u8]| !line.contains(&0) && str::from_utf8(line).is_ok();
        for line in self.lines.iter_mut().flatten().filter(|line| is_text(line)) {
            *line = mask(&String::from_utf8_lossy(line)).into();
        }
        let (shared, number) = (self.shared(), self.number + 1);
        self.lines.map(|line| match line {
            Some(line) if is_text(&line) => {
                let near = &line[shared.saturating_sub(60)..line.len().min(shared + 60)];
                format!("line {number}: {}", String::from_utf8_lossy(near).trim_end().escape_debug())
            }
            Some(line) => {
                let near: Vec<_> =
                    line.iter().skip(shared).take(12).map(|byte| format!("{byte:02x}")).collect();
                format!("byte {}: {}", self.start + shared, near.join(" "))
            }
            None => format!("ends before line {number}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(one: &str, other: &str) -> Difference {
        Difference { number: 0, start: 0, lines: [one, other].map(|line| Some(line.into())) }
    }

    #[test]
    fn only_a_figure_after_a_word_is_taken_to_vary() {
        assert_eq!(between("found 7 in 12.5 ms\n", "found 7 in 900 µs\n").word().unwrap(), "in");
        assert_eq!(between("pid=99\n", "pid=991\n").word().unwrap(), "pid");
        for (one, other) in [("left 1", "right 1"), ("12", "13"), ("took 1, then a", "took 1, then b")] {
            assert_eq!(between(one, other).word(), None);
        }
    }

    #[test]
    fn a_secret_that_a_piece_would_cut_is_masked_first() {
        let secret = "s3cr3t".repeat(15);
        let shown = between(&format!("{secret} a"), &format!("{secret} b"))
            .shown(|line| line.replace(&secret, "$KEY"));
        assert_eq!(shown, ["line 1: $KEY a", "line 1: $KEY b"]);
    }
}
