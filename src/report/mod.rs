//! A record as text, Markdown or HTML. All three draw one document, made from the record alone.

mod chart;
mod document;
mod html;
mod markdown;
mod masked;
mod text;

use std::path::Path;

use crate::error::Result;
use crate::record::{Record, Release};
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
    /// Charts are for the page alone.
    Bars(chart::Bars),
    Plots(Vec<chart::Plot>),
    /// What stands in for a chart everywhere else.
    Plain(Box<Block>),
}

impl Block {
    fn is_empty(&self) -> bool {
        match self {
            Self::Heading(text) | Self::Paragraph(text) | Self::Code(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Table(rows) => rows.len() < 2,
            Self::Bars(bars) => bars.rows.is_empty(),
            Self::Plots(plots) => plots.is_empty(),
            Self::Plain(block) => block.is_empty(),
        }
    }
}

/// A table of releases, for a terminal.
pub(crate) fn releases(releases: &[Release]) -> String {
    text::render(&[document::releases(releases)])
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

    pub(crate) fn write_reports(&self, folder: &Path) -> Result<()> {
        let record = self.masked();
        files::write(&folder.join(FILES[0]), record.to_json())?;
        record.draw(folder)
    }

    pub(crate) fn draw(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(FILES[1]), self.to_markdown())?;
        files::write(&folder.join(FILES[2]), self.to_html())
    }

    /// Reads a `report.json`, or the one in a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(FILES[0]) } else { path.into() };
        let refuse =
            |why: String| crate::error::usage!("{} is not a record that can be read: {why}", file.display());
        let text = std::fs::read_to_string(&file).map_err(|cause| refuse(cause.to_string()))?;
        Self::parse(&text).map_err(refuse)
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
