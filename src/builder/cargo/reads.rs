//! The files and variables that Cargo says a build depended on.

use std::path::{Path, PathBuf};

use cargo_metadata::Message;

use super::Cargo;
use crate::builder::Site;
use crate::error::Result;
use crate::source::{Reads, is_source_folder};
use crate::store::files;

pub(super) fn collect(
    cargo: &Cargo,
    artifacts: &[PathBuf],
    messages: &[Message],
    site: &Site<'_>,
) -> Result<Reads> {
    let text = |file: &Path| std::fs::read_to_string(file).unwrap_or_default();
    let local = cargo.metadata.packages.iter().filter(|package| package.source.is_none());
    let mut paths: Vec<PathBuf> = local.map(|package| package.manifest_path.clone().into()).collect();
    paths.push(cargo.metadata.workspace_root.join("Cargo.toml").into());
    let mut reads = Reads::default();
    for artifact in artifacts {
        paths.extend(prerequisites(&text(&artifact.with_extension("d"))).map(|path| cargo.root.join(path)));
        let lists = files::list(&artifact.with_file_name("deps"))?;
        for list in
            lists.iter().filter(|file| file.extension().is_some_and(|end| end == "d")).map(|file| text(file))
        {
            let variables =
                list.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
            reads.variables.extend(variables.map(String::from));
        }
    }
    for message in messages {
        let Message::BuildScriptExecuted(script) = message else { continue };
        let output = text(script.out_dir.with_file_name("output").as_ref());
        let variables = output.lines().filter_map(|line| line.split_once(":rerun-if-env-changed="));
        reads.variables.extend(variables.map(|(_, name)| name.to_string()));
        // A script that names nothing is taken, as Cargo takes it, to read its whole package.
        let package = cargo.metadata.packages.iter().find(|package| package.id == script.package_id);
        let silent = package.filter(|package| package.source.is_none() && !output.contains(":rerun-if-"));
        paths.extend(silent.and_then(|package| package.manifest_path.parent()).map(PathBuf::from));
    }
    reads
        .variables
        .retain(|name| !name.starts_with("CARGO") && !["OUT_DIR", "PATH"].contains(&name.as_str()));
    for path in paths.into_iter().filter(|path| !path.starts_with(site.store.path(""))) {
        let path = files::real_path(&path)?;
        if path.is_dir() {
            let inside = files::walk_where(&path, is_source_folder)?.into_iter().map(|file| path.join(file));
            reads.files.extend(inside.filter(|file| (site.is_source)(file)));
        } else {
            reads.files.insert(path);
        }
    }
    Ok(reads)
}

/// The right-hand side of a Makefile rule, in which Cargo escapes nothing but spaces.
fn prerequisites(rule: &str) -> impl Iterator<Item = String> {
    let list = rule.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, list)| list);
    let words: Vec<String> =
        list.replace("\\ ", "\0").split(' ').map(|word| word.replace('\0', " ")).collect();
    words.into_iter().filter(|word| !word.is_empty())
}
