//! A record as text, Markdown or HTML. All three draw one document, made from the record alone.

mod document;
mod html;
mod markdown;
mod text;

use std::path::Path;

use crate::error::{At, Result};
use crate::record::Record;
use crate::store::files;

/// The files that hold a record and its reports.
pub(crate) const FILES: [&str; 3] = ["report.json", "report.md", "report.html"];

/// One piece of a report. Its text is plain: each renderer escapes it for its own format.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "lowercase")]
enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    Code(String),
}

impl Record {
    /// The few lines that a person reads at the end of a run.
    pub fn summary(&self) -> String {
        text::render(&document::summary(self))
    }

    /// The whole report, as `report.md` holds it.
    pub fn to_markdown(&self) -> String {
        markdown::render(&document::title(self), &document::whole(self))
    }

    /// The whole report as one page that needs no other file.
    pub fn to_html(&self) -> String {
        html::render(&document::title(self), &document::whole(self))
    }

    /// The record, as `report.json` holds it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record is plain data with UTF-8 paths") + "\n"
    }

    pub(crate) fn write_reports(&self, folder: &Path) -> Result<()> {
        let texts = [self.to_json(), self.to_markdown(), self.to_html()];
        FILES.iter().zip(texts).try_for_each(|(name, text)| files::write(&folder.join(name), text))
    }

    /// Reads a `report.json`, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(FILES[0]) } else { path.into() };
        let refuse =
            |why: String| crate::error::usage!("{} is not a record that can be read: {why}", file.display());
        let text =
            std::fs::read_to_string(&file).at("read", &file).map_err(|error| refuse(error.to_string()))?;
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| refuse(cause.to_string()))?;
        match json["format"].as_u64() {
            Some(format) if format <= crate::record::FORMAT.into() => {
                serde_json::from_value(json).map_err(|cause| refuse(cause.to_string()))
            }
            Some(format) => {
                Err(refuse(format!("its format is {format}, from a newer pgoforge; upgrade to open it")))
            }
            None => Err(refuse("it has no `format`".into())),
        }
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::FactorFacts;

    #[test]
    fn hostile_names_stay_text() {
        let name = "<img src=x> | \"a\" `b` [c](d) \u{1b}[31m\nnext";
        let record = Record {
            factors: vec![FactorFacts::unmeasured(name, true, name)],
            notes: vec![name.into()],
            ..Record::default()
        };
        for report in [record.summary(), record.to_markdown(), record.to_html()] {
            assert!(!report.contains('\u{1b}') && report.contains("31m"), "{report}");
        }
        assert!(!record.to_html().contains("<img"));
        let markdown = record.to_markdown();
        assert!(markdown.contains(r#"| \<img src=x\> \| "a" \`b\` \[c\](d)"#), "{markdown}");
    }
}
