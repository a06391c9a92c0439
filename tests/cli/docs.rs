//! The manual's recipes.

use crate::fixture::*;

#[test]
fn every_recipe_in_the_manual_reads() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let mut recipes = 0;
    for page in pages.filter(|page| !page.ends_with("templates.md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for recipe in text.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap()) {
            let project = Project::empty();
            project.write("pgoforge.toml", recipe);
            project.pgoforge("clean").exits(0);
            recipes += 1;
        }
    }
    assert!(recipes >= 8, "{recipes}");
}
