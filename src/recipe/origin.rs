//! Where a setting was written, so that an error can point at it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::de::{DeTable, DeValue};

use crate::error::Error;
use crate::process::mask;

/// A table in a recipe file, or a flag.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    file: Option<Arc<(PathBuf, String)>>,
    keys: Vec<String>,
    /// The keys that flags have set, whatever the file says of them.
    overridden: Arc<Vec<String>>,
    flag: Option<String>,
}

impl Origin {
    pub(super) fn file(path: &Path, text: &str) -> Self {
        Self { file: Some(Arc::new((path.into(), text.into()))), ..Self::default() }
    }

    pub(super) fn flag(flag: String) -> Self {
        Self { flag: Some(flag), ..Self::default() }
    }

    pub(super) fn overriding(self, keys: Vec<String>) -> Self {
        Self { overridden: Arc::new(keys), ..self }
    }

    /// Whether a flag has set this dotted key.
    pub(super) fn overrides(&self, key: &str) -> bool {
        self.overridden.iter().any(|other| other == key)
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.0.as_path())
    }

    /// The setting at a dotted `key` below this one.
    pub fn at(&self, key: &str) -> Self {
        let mut origin = self.clone();
        origin.keys.extend(key.split('.').map(String::from));
        origin
    }

    /// An error that shows this setting.
    pub fn error(&self, message: impl Display) -> Error {
        let key = self.keys.join(".");
        if let Some(flag) = &self.flag {
            return Error::Usage(format!("{flag}: {message}"));
        }
        match self.span().filter(|_| !self.overridden.contains(&key)) {
            Some(span) => self.error_at(span, &message.to_string()),
            None if key.is_empty() => Error::Usage(message.to_string()),
            None => Error::Usage(format!("{key}: {message}")),
        }
    }

    /// A TOML error, with the name that was probably meant.
    pub(super) fn toml_error(&self, error: &toml::de::Error) -> Error {
        let mut message = with_suggestion(error.message());
        let line = self.file.as_ref().zip(error.span()).and_then(|(file, span)| {
            file.1.get(file.1.get(..span.start)?.rfind('\n').map_or(0, |end| end + 1)..)?.lines().next()
        });
        // These come with text that was pasted from a page, and look right in an editor.
        if let Some(odd) =
            line.and_then(|line| line.chars().find(|c| "\u{a0}\u{200b}\u{202f}“”‘’".contains(*c)))
        {
            message += &format!(
                "\nThis line has the character U+{:04X}; type a plain space or quote in its place.",
                u32::from(odd)
            );
        }
        match error.span().filter(|_| self.file.is_some()) {
            Some(span) => self.error_at(span, &message),
            None => self.error(message),
        }
    }

    /// The value of the key, or else of the nearest table above it.
    fn span(&self) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.file.as_ref()?.1).ok()?.into_inner());
        let (mut value, mut span) = (&root, None);
        for key in &self.keys {
            let by_index = key.parse::<usize>().ok().and_then(|index| value.get(index));
            let Some(next) = by_index.or_else(|| value.get(key.as_str())) else { break };
            (value, span) = (next.get_ref(), Some(next.span()));
        }
        span
    }

    fn error_at(&self, span: Range<usize>, message: &str) -> Error {
        let (path, text) = self.file.as_deref().expect("spans come from a file");
        let path = path.to_string_lossy();
        let snippet = Snippet::source(text).path(&*path).annotation(AnnotationKind::Primary.span(span));
        let (title, rest) = message.split_once('\n').unwrap_or((message, ""));
        let report = [Level::ERROR.no_name().primary_title(title).element(snippet)];
        let shown = format!("{}\n{rest}", Renderer::plain().term_width(4096).render(&report));
        Error::Usage(mask(shown.trim_end()).into_owned())
    }
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`".
fn with_suggestion(message: &str) -> String {
    let message = message.replace("unknown field", "unknown key").replace("missing field", "missing key");
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted.next().filter(|_| message.starts_with("unknown "));
    match typed.and_then(|typed| closest(typed, quoted)) {
        Some(meant) => {
            format!("{}; did you mean `{meant}`?", message.split(", expected").next().unwrap_or(""))
        }
        None => message.clone(),
    }
}

/// The name that `typed` most resembles, if it resembles any.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.trim().to_lowercase().replace('_', "-");
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(&typed, name), name));
    scored
        .filter(|(score, name)| *score > 0.8 || strsim::damerau_levenshtein(&typed, name) == 1)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
