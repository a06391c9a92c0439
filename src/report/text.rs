//! A report for a terminal or a CI log.

use super::block::Block;
use super::printable;

pub(super) fn render(blocks: &[Block]) -> String {
    let each = blocks.iter().map(|block| match block {
        Block::Heading(text) | Block::Paragraph(text) | Block::Code(text) => printable(text),
        Block::List(items) => items
            .iter()
            .map(|item| format!("- {}", printable(item).replace('\n', "\n  ")))
            .collect::<Vec<_>>()
            .join("\n"),
        Block::Table(rows) => table(rows),
        Block::Bars(_) | Block::Plots(_) | Block::Plain(_) => String::new(),
    });
    each.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell).replace(['\n', '\t'], " ")).collect())
        .collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(|column| width(column).min(1000)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("  {cell:<0$}", widths[column]));
        cells.collect::<String>().trim_end().to_string()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
