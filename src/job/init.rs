//! `pgoforge init`: a commented recipe for a project, and the files that release it.

use std::io::Write;
use std::path::PathBuf;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};

use crate::error::{At, Result, usage};
use crate::pipeline::Settings;
use crate::recipe::FILE_NAME;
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
    let values = context!(bins => quoted(&flags.bin), train => quoted(&flags.train), bench => quoted(&flags.bench),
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
