//! One build of the subject, as an install tree.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Result, usage};
use crate::recipe::Places;
use crate::record::VariantFacts;
use crate::store::{Digest, Key, Store, files};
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

/// Within a kept variant's step: the tree that workloads run, and may write to, and the one that is shipped.
const WORKING: &str = "tree";
const SHIPPED: &str = "shipped";

fn key_of(place: &Digest) -> Key {
    Key::new("variant").with(place)
}

impl Variant {
    /// Moves `tree` into the store, and also gives the name that it has there. That comes from its contents.
    pub fn keep(name: &str, tree: &Path, programs: &[PathBuf], store: &Store) -> Result<(Self, Digest)> {
        let digest = Digest::of_tree(tree)?;
        let modes = files::walk(tree)?
            .iter()
            .map(|file| files::mode(&tree.join(file)))
            .collect::<Result<Vec<_>>>()?;
        let place = Key::new("tree").with(&digest).with(&modes).with(&files::folders(tree)?).digest();
        store.quiet_step(key_of(&place), |folder| {
            // How a file was written decides the size of its pages in the cache, which a short run
            // can feel. So every variant's programs come out of the same copy.
            files::copy_tree_exactly(tree, &folder.join(WORKING))?;
            files::rename(tree, &folder.join(SHIPPED))
        })?;
        files::remove(tree)?;
        Ok((Self::kept(name, &place, programs, &digest, store), place))
    }

    pub(super) fn kept(
        name: &str,
        place: &Digest,
        programs: &[PathBuf],
        digest: &Digest,
        store: &Store,
    ) -> Self {
        let tree = store.folder_of(key_of(place)).join(WORKING);
        Self { name: name.into(), tree, programs: programs.into(), digest: digest.clone() }
    }

    pub(super) fn is_kept(place: &Digest, store: &Store) -> bool {
        store.finished::<()>(key_of(place)).is_some()
    }

    /// The same variant in a tree that no workload has run in, where it has one.
    pub fn shipped(&self) -> Self {
        let tree = Some(self.tree.with_file_name(SHIPPED))
            .filter(|tree| self.tree.ends_with(WORKING) && tree.is_dir());
        Self { tree: tree.unwrap_or(self.tree.clone()), ..self.clone() }
    }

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
