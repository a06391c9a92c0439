//! `pgoforge init`: a commented recipe for a project.

use std::io::Write;
use std::path::PathBuf;

use minijinja::{Environment, context};

use crate::error::{At, Result, usage};
use crate::pipeline::Settings;
use crate::recipe::FILE_NAME;

pub(super) fn write(settings: &Settings) -> Result<PathBuf> {
    let (recipe, ..) = settings.locate()?;
    let quoted = |texts: &[String]| {
        texts.iter().map(|text| toml::Value::from(text.as_str()).to_string()).collect::<Vec<_>>()
    };
    let flags = &settings.flags;
    let is_cargo = recipe.folder.join("Cargo.toml").exists();
    let values = context!(bins => quoted(&flags.bin), train => quoted(&flags.train), bench => quoted(&flags.bench), is_cargo => is_cargo);
    let text = Environment::new()
        .render_str(include_str!("recipe.toml.jinja"), values)
        .expect("the template uses only these values");
    let path = recipe.folder.join(FILE_NAME);
    create(&path, &(text + "\n"))?;
    Ok(path)
}

fn create(path: &std::path::Path, text: &str) -> Result<()> {
    match std::fs::File::create_new(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(usage!("{} already exists, and was left as it is", path.display()))
        }
        file => file.and_then(|mut file| file.write_all(text.as_bytes())).at("write", path),
    }
}
