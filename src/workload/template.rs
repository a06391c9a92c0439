//! Source files made from a seeded template. `docs/templates.md` describes the format.

use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value, context};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::recipe::{MOST_LINES, Origin, Pattern, builtin, read_text};
use crate::record::Volume;

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let words = "node scope item value index buffer token cache entry range state count parse merge visit \
        lower fold emit check resolve update collect split load left next outer pending total first \
        shared local frame symbol weight offset record channel layout segment id key row edge \
        capacity dependency position slot";
    words.split(' ').collect()
});
/// Bounds the work of one rendering, so that a template cannot loop for ever.
const FUEL: u64 = 500_000_000;
const MOST_BYTES: usize = 1 << 30;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    pub(super) extension: String,
    comment: Option<Pattern>,
    #[serde(default)]
    head: String,
    #[serde(default)]
    tail: String,
    #[serde(default)]
    block: Vec<Block>,
    #[serde(skip)]
    origin: Origin,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Block {
    weight: Option<u8>,
    text: String,
}

struct Dice {
    rng: ChaCha8Rng,
    names: u32,
    exports: Vec<Value>,
}

impl Dice {
    fn new(seed: u64) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), names: 0, exports: Vec::new() }
    }

    fn word(&mut self) -> &'static str {
        WORDS.choose(&mut self.rng).expect("not empty")
    }

    /// One to three words, and a number that no other name has and no keyword ends in.
    fn name_parts(&mut self) -> (Vec<&'static str>, u32) {
        self.names += 1;
        let count = [1, 1, 2, 2, 2, 3].choose(&mut self.rng).expect("not empty");
        ((0..*count).map(|_| self.word()).collect(), self.names)
    }
}

impl Template {
    /// A built-in template, or a template file.
    pub fn find(name: &str, folder: &Path, origin: &Origin) -> Result<Self> {
        match builtin::template(&name.trim().to_lowercase().replace("++", "pp")) {
            Some(text) => Self::parse(text, origin),
            None if folder.join(name).is_file() => Self::parse(&read_text(&folder.join(name))?, origin),
            None => Err(origin.error(format!(
                "there is no template `{name}`; give a file, or one of: {}",
                builtin::templates().join(", ")
            ))),
        }
    }

    fn parse(text: &str, origin: &Origin) -> Result<Self> {
        let template: Self =
            toml::from_str(&text.replace("\r\n", "\n")).map_err(|cause| blame(origin, cause))?;
        if !template.extension.chars().all(char::is_alphanumeric) {
            return Err(blame(origin, "its `extension` must be letters and digits"));
        }
        Ok(Self { origin: origin.clone(), ..template })
    }

    /// False where its size is something other than its length.
    pub(super) fn has_length(&self) -> bool {
        !self.block.is_empty()
    }

    pub fn generator(&self) -> Result<Generator<'_>> {
        let dice = Arc::new(Mutex::new(Dice::new(0)));
        let mut generator =
            Generator { env: environment(&dice), deck: Vec::new(), dice, origin: &self.origin };
        let blocks =
            self.block.iter().enumerate().map(|(index, block)| (format!("block {}", index + 1), &block.text));
        let blocks: Vec<_> = blocks.collect();
        for (name, text) in [("head".into(), &self.head), ("tail".into(), &self.tail)].iter().chain(&blocks) {
            generator
                .env
                .add_template_owned(name.clone(), *text)
                .map_err(|cause| blame(&self.origin, cause))?;
        }
        // Each block's mean length, measured with a seed that is the same for every file.
        const TRIES: usize = 8;
        for ((name, _), block) in blocks.into_iter().zip(&self.block) {
            let tries = (0..TRIES).map(|_| Ok(generator.render(&name, context!(size => 1))?.lines().count()));
            let card = (name.clone(), tries.sum::<Result<usize>>()? as f64 / TRIES as f64);
            generator.deck.extend(std::iter::repeat_n(card, block.weight.unwrap_or(1).into()));
        }
        if generator.deck.iter().all(|(_, length)| *length == 0.0)
            && (!self.block.is_empty() || self.head.is_empty())
        {
            return Err(blame(&self.origin, "its blocks are all empty"));
        }
        generator.deck.shuffle(&mut held(&generator.dice).rng);
        Ok(generator)
    }
}

fn blame(origin: &Origin, cause: impl std::fmt::Display) -> Error {
    origin.error(format!("this template does not work\n{cause}"))
}

/// A template, compiled.
pub struct Generator<'a> {
    env: Environment<'a>,
    /// The name and mean length of each block, as often as its weight.
    deck: Vec<(String, f64)>,
    dice: Arc<Mutex<Dice>>,
    origin: &'a Origin,
}

impl Generator<'_> {
    /// Deals blocks from shuffled decks until the file has `size` lines. Whole decks hold the same
    /// blocks whatever the seed, and so does the last part of one, so all files hold the same work.
    pub fn file(&self, size: u64, seed: u64) -> Result<String> {
        if size > MOST_LINES && !self.deck.is_empty() {
            return Err(self.origin.error(format!("a template makes at most {MOST_LINES} lines")));
        }
        let mut total = 0.0;
        let wanted = self.deck.iter().cycle().take_while(|(_, length)| {
            total += length;
            total - length < size as f64
        });
        let mut order: Vec<_> = wanted.map(|(name, _)| name).collect();
        *held(&self.dice) = Dice::new(size << 24 ^ seed);
        order.chunks_mut(self.deck.len().max(1)).for_each(|deck| deck.shuffle(&mut held(&self.dice).rng));
        let values = context!(size => size);
        let mut text = self.render("head", values.clone())?;
        for block in order {
            text += &self.render(block, values.clone())?;
            if text.len() > MOST_BYTES {
                return Err(blame(self.origin, "it makes a file of more than 1 GiB"));
            }
        }
        let exports = std::mem::take(&mut held(&self.dice).exports);
        Ok(text + &self.render("tail", context!(exports => exports, size => size))?)
    }

    fn render(&self, name: &str, values: Value) -> Result<String> {
        let template = self.env.get_template(name);
        template.and_then(|template| template.render(values)).map_err(|cause| blame(self.origin, cause))
    }
}

fn held(dice: &Mutex<Dice>) -> MutexGuard<'_, Dice> {
    dice.lock().expect("no holder panics")
}

fn environment<'a>(dice: &Arc<Mutex<Dice>>) -> Environment<'a> {
    let mut env = Environment::new();
    let syntax =
        SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
    env.set_syntax(syntax.expect("the default delimiters are valid"));
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_fuel(Some(FUEL));
    let refuse = |message: &'static str| minijinja::Error::new(ErrorKind::InvalidOperation, message);
    let [a, b, c, d, e, f] = std::array::from_fn(|_| Arc::clone(dice));
    env.add_function("name", move || {
        let (words, number) = held(&a).name_parts();
        format!("{}_{number}", words.join("_"))
    });
    env.add_function("type_name", move || {
        let (words, number) = held(&b).name_parts();
        format!(
            "{}{number}",
            words.iter().map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>()
        )
    });
    env.add_function("int", move |low: i64, high: i64| {
        (low <= high)
            .then(|| held(&c).rng.random_range(low..=high))
            .ok_or_else(|| refuse("`int` needs low <= high"))
    });
    env.add_function("pick", move |items: Vec<Value>| {
        items.choose(&mut held(&d).rng).cloned().ok_or_else(|| refuse("`pick` needs an item"))
    });
    env.add_function("words", move |count: u16| {
        (0..count).map(|_| held(&e).word()).collect::<Vec<_>>().join(" ")
    });
    env.add_function("export", move |value: Value| {
        held(&f).exports.push(value);
        ""
    });
    env
}

/// The size of a source file. Its tokens are words, numbers, strings and operators outside comments.
pub(super) fn volume(source: &[u8], template: Option<&Template>) -> Result<Volume> {
    let comment = template.and_then(|template| template.comment.as_ref());
    let code = comment.map_or(source.into(), |comment| comment.0.replace_all(source, &b" "[..]));
    let token = r#"(?-u)"(?:[^"\\\n]|\\.)*"|\d[\w.]*|\w+|[-+*/%&|^<>=!]=|::|->|=>|&&|\|\||\+\+|--|<<|>>|\S"#;
    Ok(Volume {
        bytes: source.len() as u64,
        tokens: Regex::new(token).expect("valid").find_iter(&code).count() as u64,
        lines: source.split_inclusive(|byte| *byte == b'\n').count() as u64,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn make(text: &str, lines: u64) -> Result<String> {
        Template::parse(text, &Origin::default())?.generator()?.file(lines, 1)
    }

    #[test]
    fn files_of_one_size_differ_but_hold_the_same_work() {
        for language in builtin::templates() {
            let template = Template::find(language, "".as_ref(), &Origin::default()).unwrap();
            if !template.has_length() {
                continue;
            }
            let generator = template.generator().unwrap();
            let [first, again, other] = [1, 1, 3].map(|seed| generator.file(4000, seed).unwrap());
            assert_eq!(first, again);
            assert_ne!(first, other);
            let [one, other] = [first, other].map(|text| volume(text.as_bytes(), Some(&template)).unwrap());
            assert!((3800..4800).contains(&one.lines), "{language}: {one:?}");
            assert!(one.tokens.abs_diff(other.tokens) < one.tokens / 25, "{language}: {one:?} {other:?}");
        }
    }

    #[test]
    fn tokens_are_counted_outside_comments() {
        let template = Template::parse("extension = 'c'\ncomment = '//.*'", &Origin::default()).unwrap();
        let found = volume(b"x += f(1.5, \"a b\"); // no more\n\n", Some(&template)).unwrap();
        assert_eq!((found.tokens, found.lines), (9, 2));
    }

    #[test]
    fn a_template_that_makes_nothing_is_refused_and_one_without_blocks_takes_the_size() {
        assert!(make("extension = 'x'\n[[block]]\ntext = ''", 10).unwrap_err().to_string().contains("empty"));
        assert_eq!(make("extension = 'x'\nhead = 'a[{{ size }}]'", 10).unwrap(), "a[10]");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_block_gives_a_file_or_an_error_that_blames_the_template(
            text in r"(\{\{ |\}\}|\{% |%\}|name\(\)|int\(-?[0-9], ?[0-9]?\)|pick\(\[1?\]\)|words\(-?9\)|export\(|size|for a in |endfor |[ \n)x]){0,10}",
        ) {
            match make(&format!("extension = 'x'\n[[block]]\ntext = '''{text}'''"), 20) {
                Ok(file) => prop_assert!(!file.is_empty()),
                Err(error) => prop_assert!(error.to_string().contains("does not work")),
            }
        }
    }
}
