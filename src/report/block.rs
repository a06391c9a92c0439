//! What a report is made of, before it is given a format.

use super::chart;

/// One piece of a report. Its text is plain: each renderer escapes it for its own format.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "lowercase")]
pub(super) enum Block {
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
    pub(super) fn is_empty(&self) -> bool {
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
