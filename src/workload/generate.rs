//! Source files made from a seeded template. `docs/templates.md` describes the format.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value, context};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

use crate::error::Result;
use crate::recipe::{Generate, Origin, Role, WorkloadSpec, builtin, read_text};
use crate::store::{Key, Store, files};

const WORDS: [&str; 48] = [
    "node",
    "scope",
    "item",
    "value",
    "index",
    "buffer",
    "token",
    "cache",
    "entry",
    "range",
    "state",
    "count",
    "parse",
    "merge",
    "visit",
    "lower",
    "fold",
    "emit",
    "check",
    "resolve",
    "update",
    "collect",
    "split",
    "load",
    "left",
    "next",
    "outer",
    "pending",
    "total",
    "first",
    "shared",
    "local",
    "frame",
    "symbol",
    "weight",
    "offset",
    "record",
    "channel",
    "layout",
    "segment",
    "id",
    "key",
    "row",
    "edge",
    "capacity",
    "dependency",
    "position",
    "slot",
];
/// Bounds the work of one rendering, so that a template cannot loop for ever.
const FUEL: u64 = 500_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    extension: String,
    #[serde(default)]
    head: String,
    #[serde(default)]
    tail: String,
    block: Vec<Block>,
}

#[derive(Deserialize)]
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

/// A template, compiled.
pub struct Generator {
    pub extension: String,
    env: Environment<'static>,
    /// The name of each block, as often as its weight.
    deck: Vec<String>,
    dice: Arc<Mutex<Dice>>,
}

impl Generator {
    pub fn new(text: &str) -> Result<Self, String> {
        let template: Template = toml::from_str(text).map_err(|error| error.to_string())?;
        let dice =
            Arc::new(Mutex::new(Dice { rng: ChaCha8Rng::seed_from_u64(0), names: 0, exports: Vec::new() }));
        let mut env = environment(&dice);
        let mut deck = Vec::new();
        let mut texts = vec![("head".to_string(), template.head), ("tail".to_string(), template.tail)];
        for (index, block) in template.block.into_iter().enumerate() {
            let name = format!("block {}", index + 1);
            deck.extend(std::iter::repeat_n(name.clone(), block.weight.unwrap_or(1).into()));
            texts.push((name, block.text));
        }
        texts
            .into_iter()
            .try_for_each(|(name, text)| env.add_template_owned(name, text))
            .map_err(|error| error.to_string())?;
        if deck.is_empty() || !template.extension.chars().all(char::is_alphanumeric) {
            return Err("a template needs a block, and an `extension` of letters and digits".into());
        }
        Ok(Self { extension: template.extension, env, deck, dice })
    }

    /// Deals blocks from shuffled decks until the file has `lines` lines. Whole decks hold the same
    /// blocks whatever the seed, and so does the last part of one, so all files hold the same work.
    pub fn file(&self, lines: u64, seed: u64) -> Result<String, String> {
        let mut order = self.choose_blocks(lines)?;
        self.reseed(seed);
        order.chunks_mut(self.deck.len()).for_each(|deck| deck.shuffle(&mut held(&self.dice).rng));
        let mut text = self.render("head", context!())?;
        for block in order {
            text += &self.render(block, context!())?;
        }
        let exports = std::mem::take(&mut held(&self.dice).exports);
        Ok(text + &self.render("tail", context!(exports => exports))?)
    }

    /// Goes by each block's mean length, measured with a seed that is the same for every file.
    fn choose_blocks(&self, lines: u64) -> Result<Vec<&str>, String> {
        const TRIES: usize = 8;
        self.reseed(0);
        let mut lengths = Vec::new();
        for name in &self.deck {
            let tries = (0..TRIES).map(|_| Ok(self.render(name, context!())?.lines().count()));
            lengths.push((name.as_str(), tries.sum::<Result<usize, String>>()? as f64 / TRIES as f64));
        }
        if lengths.iter().all(|(_, length)| *length == 0.0) {
            return Err("its blocks are all empty".into());
        }
        lengths.shuffle(&mut held(&self.dice).rng);
        let mut total = 0.0;
        let wanted = lengths.iter().cycle().take_while(|(_, length)| {
            total += length;
            total - length < lines as f64
        });
        Ok(wanted.map(|(name, _)| *name).collect())
    }

    fn reseed(&self, seed: u64) {
        *held(&self.dice) = Dice { rng: ChaCha8Rng::seed_from_u64(seed), names: 0, exports: Vec::new() };
    }

    fn render(&self, name: &str, context: Value) -> Result<String, String> {
        self.env
            .get_template(name)
            .and_then(|template| template.render(context))
            .map_err(|error| error.to_string())
    }
}

fn held(dice: &Mutex<Dice>) -> MutexGuard<'_, Dice> {
    dice.lock().expect("no holder panics")
}

fn environment(dice: &Arc<Mutex<Dice>>) -> Environment<'static> {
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

/// The text of a built-in template, or of a template file.
pub fn template_text(name: &str, folder: &std::path::Path, origin: &Origin) -> Result<String> {
    match builtin::template(&name.trim().to_lowercase()) {
        Some(text) => Ok(text.into()),
        None if folder.join(name).is_file() => read_text(&folder.join(name)),
        None => Err(origin.error(format!(
            "there is no template `{name}`; give a file, or one of: {}",
            builtin::templates().join(", ")
        ))),
    }
}

/// Training takes even seeds and the benchmark odd ones, so the two never share a file.
pub fn seed(role: Role, lines: u64, number: u32) -> u64 {
    (lines << 20 | u64::from(number)) << 1 | u64::from(role == Role::Bench)
}

/// A benchmark cycles through enough files that the branch predictor cannot learn one.
pub fn file_count(role: Role, lines: u64) -> u32 {
    match role {
        Role::Train => 2,
        Role::Bench => ((256 << 10) / lines.max(1)).clamp(8, 1024) as u32,
    }
}

pub(super) fn files(spec: &WorkloadSpec, generate: &Generate, store: &Store) -> Result<Vec<PathBuf>> {
    let origin = spec.origin.at("generate.template");
    let text = template_text(&generate.template, &spec.folder, &origin)?;
    let count = generate.files.unwrap_or(file_count(spec.role, generate.lines));
    let seeds: Vec<_> = (0..count).map(|number| seed(spec.role, generate.lines, number)).collect();
    let step = store.quiet_step(Key::new("generate").with(&text).with(&seeds), |folder| {
        let blame = |cause| origin.error(format!("this template does not work\n{cause}"));
        let generator = Generator::new(&text).map_err(blame)?;
        let write = |(number, seed): (usize, &u64)| {
            crate::process::check_interrupt()?;
            let name = format!("input{number}.{}", generator.extension);
            files::write(&folder.join(&name), generator.file(generate.lines, *seed).map_err(blame)?)?;
            Ok(name)
        };
        seeds.iter().enumerate().map(write).collect::<Result<Vec<_>>>()
    })?;
    Ok(step.facts.iter().map(|name| step.folder.join(name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_one_size_differ_but_are_as_long_as_asked() {
        for language in builtin::templates() {
            let generator = Generator::new(builtin::template(language).unwrap()).unwrap();
            let [first, again, other] = [1, 1, 3].map(|seed| generator.file(4000, seed).unwrap());
            assert_eq!(first, again);
            assert_ne!(first, other);
            for lines in [first.lines().count(), other.lines().count()] {
                assert!((3800..4800).contains(&lines), "{language}: {lines}");
            }
        }
    }

    #[test]
    fn a_template_that_makes_nothing_is_refused() {
        let generator = Generator::new("extension = 'x'\n[[block]]\ntext = ''").unwrap();
        assert!(generator.file(10, 1).unwrap_err().contains("empty"));
    }
}
