//! A report as one self-contained page.

use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::block::Block;
use super::printable;

pub(super) fn render(title: &str, blocks: &[Block]) -> String {
    // The template's name is what turns escaping on.
    let page = Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        context!(title => title, blocks => Serde(blocks)),
    );
    printable(&page.expect("the template draws every kind of block"))
}
