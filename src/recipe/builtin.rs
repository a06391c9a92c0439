//! The recipes and workloads that come with pgoforge.

use std::path::Path;

use include_dir::Dir;

use super::embedded::{PROFILES, WORKLOADS};
use super::{FILE_NAME, Flags, Recipe, closest};
use crate::error::{Result, usage};
use crate::store::{Store, files};

/// The name of each built-in recipe.
pub fn names() -> Vec<&'static str> {
    PROFILES.dirs().filter_map(|folder| folder.path().to_str()).collect()
}

/// The recipe called `name`, as it will read once [`unpack`] has put it in the work folder.
pub fn load(name: &str, work: &Path, flags: &Flags) -> Result<Recipe> {
    let name = name.trim().to_lowercase();
    let file = Path::new(&name).join(FILE_NAME);
    let text = PROFILES.get_file(&file).and_then(|file| file.contents_utf8()).ok_or_else(|| {
        let hint =
            closest(&name, names()).map(|meant| format!("did you mean `{meant}`? ")).unwrap_or_default();
        usage!("there is no built-in recipe `{name}`; {hint}There are: {}", names().join(", "))
    })?;
    Recipe::parse(Some(text), &files::real_path(work)?.join("store/builtin/profiles").join(file), flags)
}

/// Lays out `profiles/` and `workloads/` side by side, as the recipes' paths expect.
pub fn unpack(store: &Store) -> Result<()> {
    let root = store.path("builtin");
    files::empty_folder(&root)?;
    write(&PROFILES, &root.join("profiles"))?;
    write(&WORKLOADS, &root.join("workloads"))
}

fn write(folder: &Dir<'_>, root: &Path) -> Result<()> {
    folder.files().try_for_each(|file| files::write(&root.join(file.path()), file.contents()))?;
    folder.dirs().try_for_each(|folder| write(folder, root))
}

/// The source template for a language.
pub fn template(language: &str) -> Option<&'static str> {
    WORKLOADS.get_file(Path::new(language).join("template.toml"))?.contents_utf8()
}

/// The languages that have a template.
pub fn templates() -> Vec<&'static str> {
    let folders = WORKLOADS.dirs().filter_map(|folder| folder.path().to_str());
    folders.filter(|language| template(language).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_recipe_reads() {
        assert!(names().contains(&"bend"));
        for name in names() {
            load(name, "work".as_ref(), &Flags::default()).unwrap();
        }
    }
}
