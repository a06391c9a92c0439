//! Checks that imports run one way: each of the library's modules uses only those that `lib.rs` declares
//! above it, and the files of a folder form no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex::Regex;

pub fn check() -> Result<()> {
    let source = crate::root().join("src");
    let library = std::fs::read_to_string(source.join("lib.rs"))?;
    let declared = |line: &str| {
        Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.trim_end_matches(';').to_string())
    };
    let layers: Vec<_> = library.lines().filter_map(declared).collect();
    let mut faults = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for file in rust_files(&source.join(layer))? {
            let text = std::fs::read_to_string(&file)?;
            let uses = |other: &&String| text.contains(&format!("crate::{other}::"));
            faults.extend(
                layers[index + 1..]
                    .iter()
                    .filter(uses)
                    .map(|other| format!("{} uses `{other}`", file.display())),
            );
        }
    }
    for root in rust_files(&source)?.iter().filter(|file| file.ends_with("mod.rs")) {
        let files = in_circles(imports(root)?);
        faults.extend(
            (!files.is_empty())
                .then(|| format!("beside {}, a circle runs through {files:?}", root.display())),
        );
    }
    ensure!(faults.is_empty(), "imports must run one way:\n{}", faults.join("\n"));
    Ok(())
}

fn rust_files(module: &Path) -> Result<Vec<PathBuf>> {
    if !module.is_dir() {
        return Ok([module.with_extension("rs")].into_iter().filter(|file| file.exists()).collect());
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(module)? {
        files.extend(rust_files(&entry?.path())?);
    }
    Ok(files)
}

type Graph = BTreeMap<String, BTreeSet<String>>;

/// A file without its comments and tests.
fn code(file: &Path) -> Result<String> {
    let others = Regex::new(r"//.*|(?s)\n#\[cfg\(test\)\]\n(pub\(crate\) )?mod .*")?;
    Ok(others.replace_all(&std::fs::read_to_string(file)?, "").into())
}

/// For the `root` of a folder and each module below it, those that it uses. Passing a name on is no use of it.
fn imports(root: &Path) -> Result<Graph> {
    let (text, word) = (code(root)?, Regex::new(r"(?:^|[^\w:.])(\w+)(::)?")?);
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);")?;
    let modules: BTreeSet<_> = declared.captures_iter(&text).map(|found| found[1].to_string()).collect();
    let (import, mut homes) =
        (Regex::new(r"(?m)^(?:pub(?:\(\w+\))? )?use (\w+)::([^;]*);")?, BTreeMap::new());
    for found in import.captures_iter(&text).filter(|found| modules.contains(&found[1])) {
        homes.extend(word.captures_iter(&found[2]).map(|name| (name[1].to_string(), found[1].to_string())));
    }
    let body = import.replace_all(&text, "");
    let body = Regex::new(r#"mod \w+;|"\w[^"\n]*""#)?.replace_all(&body, "\"\"");
    let used = word.captures_iter(&body).filter_map(|found| match found.get(2) {
        Some(_) if modules.contains(&found[1]) => Some(found[1].to_string()),
        // These declare a variant or a field of the same name.
        _ if body[found.get_match().end()..].starts_with(" = \"")
            || body[found.get_match().end()..].starts_with(": ") =>
        {
            None
        }
        _ => homes.get(&found[1]).cloned(),
    });
    let mut graph = Graph::from([("mod".into(), used.collect())]);
    let from_above = Regex::new(r"super::(\{[^;]*\}|\w+)")?;
    for module in &modules {
        let files =
            [format!("{module}.rs"), format!("{module}/mod.rs")].map(|name| root.with_file_name(name));
        let text = files.iter().find(|file| file.exists()).map_or(Ok(String::new()), |file| code(file))?;
        let lists = from_above.captures_iter(&text).map(|found| found.extract::<1>().1[0]);
        let names = lists.flat_map(|list| word.captures_iter(list)).map(|found| found[1].to_string());
        let home = |name: String| modules.get(&name).or(homes.get(&name)).cloned().unwrap_or("mod".into());
        graph.insert(module.clone(), names.map(home).filter(|other| other != module).collect());
    }
    Ok(graph)
}

/// What is left once all that uses nothing, and all that nothing uses, has been taken away.
fn in_circles(graph: Graph) -> Vec<String> {
    let is_between = |(name, uses): &(&String, &BTreeSet<String>)| {
        uses.iter().any(|other| graph.contains_key(other)) && graph.values().any(|uses| uses.contains(*name))
    };
    let left: Graph =
        graph.iter().filter(is_between).map(|(name, uses)| (name.clone(), uses.clone())).collect();
    if left.len() == graph.len() { left.into_keys().collect() } else { in_circles(left) }
}

#[test]
fn a_circle_is_found_also_through_a_name_that_the_root_passes_on() {
    let folder = crate::fresh("layers").unwrap();
    let circles = |two: &str| {
        let files = [
            ("mod.rs", "mod one;\nmod two;\npub use one::One;\n"),
            ("one.rs", "use super::two::Two;"),
            ("two.rs", two),
        ];
        files.iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
        in_circles(imports(&folder.join("mod.rs")).unwrap())
    };
    assert!(circles("use super::Shared;").is_empty());
    assert_eq!(circles("use super::{Shared, One};"), ["one", "two"]);
}
