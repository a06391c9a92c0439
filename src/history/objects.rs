//! Files stored once per content: compressed, and named by their SHA-256.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::error::{At, Result, failed};
use crate::process::{check_interrupt, cores, spread};
use crate::store::{Digest, files};

pub struct Objects(pub PathBuf);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    /// With mode 644.
    File(Digest),
    /// With mode 755.
    Program(Digest),
    /// With any other mode.
    Exact(Digest, u32),
    Link(PathBuf),
    /// One that is empty, or whose mode is not 755.
    Folder(u32),
}

impl Content {
    fn object(&self) -> Option<&Digest> {
        match self {
            Self::File(digest) | Self::Program(digest) | Self::Exact(digest, _) => Some(digest),
            Self::Link(_) | Self::Folder(_) => None,
        }
    }

    fn mode(&self) -> u32 {
        match self {
            Self::File(_) => 0o644,
            Self::Program(_) | Self::Link(_) => 0o755,
            Self::Exact(_, mode) | Self::Folder(mode) => *mode,
        }
    }
}

type Tree = Vec<(PathBuf, Content)>;

impl Objects {
    fn path(&self, digest: &Digest) -> PathBuf {
        let hex: String = digest.to_string().chars().filter(char::is_ascii_hexdigit).collect();
        self.0.join(format!("{hex}.gz"))
    }

    /// The object's contents, once they are known to be whole.
    fn open(&self, digest: &Digest) -> Result<impl Read> {
        let path = self.path(digest);
        let open = || File::open(&path).map(GzDecoder::new);
        match open().and_then(Digest::of_stream) {
            Ok(found) if found == *digest => open().at("read", &path),
            Ok(_) => Err(failed!("{} is damaged: it does not match its name", path.display())),
            Err(cause) => Err(failed!("{} is damaged: {cause}", path.display())),
        }
    }

    /// Storing a damaged object's contents again mends it. Calls at one time need a `lane` each.
    fn put(&self, lane: usize, digest: Digest, mut contents: impl Read) -> Result<Digest> {
        if self.open(&digest).is_err() {
            let (path, draft) = (self.path(&digest), self.0.join(format!("draft-{lane}")));
            files::create_folder(&self.0)?;
            let mut packed =
                GzEncoder::new(File::create(&draft).at("create", &draft)?, Compression::default());
            io::copy(&mut contents, &mut packed)
                .and_then(|_| packed.finish()?.sync_all())
                .at("write", &draft)?;
            files::rename(&draft, &path)?;
        }
        Ok(digest)
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Digest> {
        self.put(0, Digest::of_stream(bytes).at("read", &self.0)?, bytes)
    }

    pub fn bytes(&self, digest: &Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(digest)?.read_to_end(&mut bytes).at("read", self.path(digest))?;
        Ok(bytes)
    }

    /// Stores these files under `root`, and the list of their names and of its folders.
    pub fn put_tree(&self, root: &Path, names: &[PathBuf]) -> Result<Digest> {
        let mut tree: Tree = spread(names.len(), cores(), |index| {
            check_interrupt()?;
            let (path, name) = (&root.join(&names[index]), &names[index]);
            let content = match fs::read_link(path) {
                Ok(target) => Content::Link(target),
                Err(_) => {
                    let file = File::open(path).at("read", path)?;
                    let digest = self.put(index, Digest::of_file(path)?, file)?;
                    match files::mode(path)? {
                        0o644 => Content::File(digest),
                        0o755 => Content::Program(digest),
                        mode => Content::Exact(digest, mode),
                    }
                }
            };
            Ok((name.clone(), content))
        })?;
        for (name, mode) in files::folders(root)? {
            if mode != 0o755 || files::list(&root.join(&name))?.is_empty() {
                tree.push((name, Content::Folder(mode)));
            }
        }
        self.put_bytes(&serde_json::to_vec(&tree).at("write", &self.0)?)
    }

    fn tree(&self, digest: &Digest) -> Result<Tree> {
        serde_json::from_slice(&self.bytes(digest)?).at("read", self.path(digest))
    }

    /// The objects that a tree's files are in.
    pub fn files(&self, tree: &Digest) -> Result<Vec<Digest>> {
        Ok(self.tree(tree)?.iter().filter_map(|(_, content)| content.object().cloned()).collect())
    }

    pub fn modes(&self, tree: &Digest) -> Result<Vec<(PathBuf, u32)>> {
        Ok(self.tree(tree)?.into_iter().map(|(name, content)| (name, content.mode())).collect())
    }

    /// Fails if any of a tree's objects is missing or damaged.
    pub fn check_tree(&self, tree: &Digest) -> Result<()> {
        self.files(tree)?.iter().try_for_each(|digest| self.open(digest).map(drop))
    }

    pub fn get_tree(&self, digest: &Digest, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        let folder = files::real_path(folder)?;
        for (name, content) in self.tree(digest)? {
            let path = folder.join(&name);
            if !files::stays_inside(&name) || files::real_path(&path)? != path || path.is_symlink() {
                return Err(failed!("its file {} points outside its folder", name.display()));
            }
            match &content {
                Content::Link(target) => files::symlink(target, &path)?,
                Content::Folder(mode) => files::create_folders(&folder, &[(name, *mode)].into())?,
                Content::File(digest) | Content::Program(digest) | Content::Exact(digest, _) => {
                    files::create_parent(&path)?;
                    let (mut contents, mut file) =
                        (self.open(digest)?, File::create(&path).at("create", &path)?);
                    io::copy(&mut contents, &mut file).at("write", &path)?;
                    files::set_mode(&path, content.mode())?;
                }
            }
        }
        Ok(())
    }

    pub fn keep_only(&self, needed: &BTreeSet<Digest>) -> Result<()> {
        let needed: BTreeSet<_> = needed.iter().map(|digest| self.path(digest)).collect();
        let is_object = |path: &PathBuf| {
            let name = files::name_of(path);
            name.strip_suffix(".gz")
                .is_some_and(|hex| hex.len() == 64 && hex.chars().all(|digit| digit.is_ascii_hexdigit()))
        };
        files::list(&self.0)?
            .iter()
            .filter(|path| is_object(path) && !needed.contains(*path))
            .try_for_each(|path| files::remove(path))
    }
}
