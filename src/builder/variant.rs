//! One build of the subject, as an install tree.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Result, usage};
use crate::recipe::Places;
use crate::record::VariantFacts;
use crate::store::{Digest, Key, files};
use crate::toolchain::elf::{Binary, loaded_libraries};
use crate::toolchain::traits;

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub tree: PathBuf,
    /// Within the tree. The first is `{bin}`.
    pub programs: Vec<PathBuf>,
    pub digest: Digest,
}

impl Variant {
    /// A binary that someone else built. It stays where it is, beside what it needs.
    pub fn existing(name: &str, path: &Path) -> Result<Self> {
        let found = if path.exists() { Some(path.to_path_buf()) } else { which::which(path).ok() };
        let path = found
            .filter(|path| path.is_file())
            .ok_or_else(|| usage!("there is no program {}", path.display()))?;
        // The last link stays, because many programs act on the name that they are called by.
        let folder = files::real_path(path.parent().filter(|up| up.is_dir()).unwrap_or(".".as_ref()))?;
        let tree = folder.parent().filter(|_| folder.ends_with("bin")).unwrap_or(&folder).to_path_buf();
        let program = folder.join(files::name_of(&path));
        let programs = vec![program.strip_prefix(&tree).expect("under its parent").into()];
        Ok(Self { name: name.into(), digest: Digest::of_file(&program)?, tree, programs })
    }

    /// Adds the programs with these file names from beside the first.
    pub fn with_siblings<'a>(mut self, names: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        for name in names {
            let program = self.programs[0].with_file_name(files::name_of(name));
            let digest = Digest::of_file(&self.tree.join(&program)).map_err(|error| usage!("{error}"))?;
            self.digest = Key::new("programs").with(&self.digest).with(&digest).digest();
            self.programs.push(program);
        }
        Ok(self)
    }

    /// What else shapes a binary that someone else built: the libraries that it loads. A script could
    /// start anything, so its digest is new each time.
    pub fn surroundings(&self) -> Digest {
        let add = |key: Key, program: &PathBuf| match Binary::read(program) {
            Some(_) => loaded_libraries(program).values().fold(key, |key, library| key.with_stamp(library)),
            None => key.with(&SystemTime::now()),
        };
        self.paths().iter().fold(Key::new("surroundings"), add).digest()
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.programs.iter().map(|program| self.tree.join(program)).collect()
    }

    /// Adds `{bin}`, `{bin.NAME}` and `{tree}`.
    pub fn places(&self, places: Places) -> Places {
        self.places_behind(&[], places)
    }

    /// As [`Variant::places`], with a `runner` in front of each program.
    pub fn places_behind(&self, runner: &[String], places: Places) -> Places {
        let (paths, words) = (self.paths(), |path: &PathBuf| [runner, &[files::text_of(path)]].concat());
        let places =
            places.with("tree", &self.tree).with_words("bin", words(paths.first().unwrap_or(&self.tree)));
        paths.iter().fold(places, |places, path| {
            places.with_words(&format!("bin.{}", files::name_of(path)), words(path))
        })
    }

    /// The size of its programs.
    pub fn size(&self) -> Result<u64> {
        self.paths().iter().map(|path| files::size(&files::real_path(path)?)).sum()
    }

    pub fn facts(&self) -> Result<VariantFacts> {
        let (name, programs) = (self.name.clone(), self.programs.clone());
        let traits = self.paths().first().map(|program| traits::read(program)).unwrap_or_default();
        let sha256 = self.paths().first().map(|program| Digest::of_file(program)).transpose()?;
        let sha256 = sha256.unwrap_or_default().to_string();
        Ok(VariantFacts {
            name,
            programs,
            sha256,
            size: self.size()?,
            digest: self.digest.to_string(),
            traits,
        })
    }
}
