//! A report as GitHub-flavoured Markdown.

use super::block::Block;
use super::printable;

pub(super) fn render(title: &str, blocks: &[Block]) -> String {
    let each = blocks.iter().map(draw).filter(|text| !text.is_empty());
    [format!("# {}", escape(title))].into_iter().chain(each).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn draw(block: &Block) -> String {
    match block {
        Block::Bars(_) | Block::Plots(_) => String::new(),
        Block::Plain(block) => draw(block),
        Block::Heading(text) => format!("## {}", escape(text)),
        Block::Paragraph(text) => escape(text),
        Block::List(items) => {
            items.iter().map(|item| format!("- {}", escape(item))).collect::<Vec<_>>().join("\n")
        }
        Block::Table(rows) => {
            let mut lines: Vec<_> =
                rows.iter().map(|row| row.iter().map(|cell| escape(cell)).collect::<Vec<_>>()).collect();
            lines.insert(1, vec!["---".into(); rows[0].len()]);
            lines.iter().map(|cells| format!("| {} |", cells.join(" | "))).collect::<Vec<_>>().join("\n")
        }
        // An indented block has no fence for its text to close.
        Block::Code(text) => {
            printable(text).lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
        }
    }
}

fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' => format!("\\{c}"),
        '\n' => "<br>".into(),
        other => other.into(),
    };
    printable(text).chars().map(escape).collect()
}
