//! A record as text, Markdown or HTML. All three draw one document, made from the record alone.

mod block;
mod chart;
mod document;
mod html;
mod markdown;
mod masked;
mod text;
mod words;

use std::path::Path;

use crate::error::Result;
use crate::record::{Record, Release};
use crate::store::files;

pub(crate) use words::{bytes, percent};
pub use words::{printable, seconds};

/// The files that hold a record and its reports.
pub(crate) const FILES: [&str; 3] = ["report.json", "report.md", "report.html"];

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
