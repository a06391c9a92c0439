//! `pgoforge init`: a commented recipe for a project, and the files that release it.

use std::io::Write;
use std::path::PathBuf;

use indexmap::IndexMap;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, context};

use crate::error::{At, Result, usage};
use crate::pipeline::{Settings, suggest};
use crate::recipe::{FILE_NAME, settings_table};
use crate::source::Source;
use crate::store::files;

/// A file that [`Job::init`](super::Job::init) can write.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scaffold {
    /// `pgoforge.toml`.
    Recipe,
    /// `.github/workflows/pgoforge.yml`: a release with sharded training.
    Workflow,
    /// `Containerfile`: a container stage for each of pgoforge's.
    Containerfile,
}

pub(super) fn write(settings: &Settings, scaffold: Scaffold) -> Result<PathBuf> {
    let recipe = settings.recipe()?;
    let quoted = |texts: &[String]| {
        texts.iter().map(|text| toml::Value::from(text.as_str()).to_string()).collect::<Vec<_>>()
    };
    let flags = &settings.flags;
    let is_cargo = recipe.folder.join("Cargo.toml").exists();
    let mut set = IndexMap::new();
    let given = (scaffold == Scaffold::Recipe).then(|| settings_table(flags, &recipe.folder));
    for (name, section) in given.transpose()?.unwrap_or_default() {
        let section = section
            .as_table()
            .ok_or_else(|| usage!("--set {name}: give `init` its workloads by --{name}"))?;
        let kept = section.iter().filter(|(key, _)| *key != "bin" || flags.bin.is_empty());
        // A corpus may have any name.
        let key = |key: &str| if name == "corpus" { toml::Value::from(key).to_string() } else { key.into() };
        let lines: String = kept.map(|(own, value)| format!("{} = {value}\n", key(own))).collect();
        set.insert(name, lines);
    }
    let is_here = recipe.source.is_local() && recipe.source.path.is_none();
    let root = recipe
        .source
        .is_local()
        .then(|| Source::local(&recipe.source, &recipe.folder, &recipe.origin.at("source")));
    let shown = if is_here { "" } else { "{source}" };
    let found = root.into_iter().flatten().flat_map(|source| suggest::training(&source.root, shown.as_ref()));
    let suggested = Vec::from_iter(found.map(|own| own.inputs.map(|pattern| quoted(&[pattern]).concat())));
    let values = context!(suggested => Serde(&suggested),set => Serde(&set), bins => quoted(&flags.bin), train => quoted(&flags.train), bench => quoted(&flags.bench),
        is_cargo => is_cargo, version => env!("CARGO_PKG_VERSION"));
    let (name, template) = match scaffold {
        Scaffold::Recipe => (FILE_NAME, include_str!("scaffold/recipe.toml.jinja")),
        Scaffold::Workflow => (".github/workflows/pgoforge.yml", include_str!("scaffold/workflow.yml.jinja")),
        Scaffold::Containerfile => ("Containerfile", include_str!("scaffold/Containerfile.jinja")),
    };
    let mut env = Environment::new();
    // A workflow has `{{ }}` of its own.
    env.set_syntax(
        SyntaxConfig::builder().variable_delimiters("<<", ">>").build().expect("the delimiters differ"),
    );
    let text = env.render_str(template, values).expect("the templates use only these values");
    let path = recipe.folder.join(name);
    files::create_parent(&path)?;
    match std::fs::File::create_new(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(usage!("{} already exists, and was left as it is", path.display()))
        }
        file => file.and_then(|mut file| writeln!(file, "{text}")).at("write", &path).map(|()| path),
    }
}
