//! Files stored once per content: compressed, and named by their SHA-256.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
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
    File(Digest),
    Program(Digest),
    Link(PathBuf),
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

    /// Stores each file, and the list of their names.
    pub fn put_tree(&self, kept: &[(PathBuf, PathBuf)]) -> Result<Digest> {
        let tree: Tree = spread(kept.len(), cores(), |index| {
            check_interrupt()?;
            let (path, name) = &kept[index];
            let content = match fs::read_link(path) {
                Ok(target) => Content::Link(target),
                Err(_) => {
                    let file = File::open(path).at("read", path)?;
                    let is_program = file.metadata().at("read", path)?.permissions().mode() & 0o100 != 0;
                    let digest = self.put(index, Digest::of_file(path)?, file)?;
                    if is_program { Content::Program(digest) } else { Content::File(digest) }
                }
            };
            Ok((name.clone(), content))
        })?;
        self.put_bytes(&serde_json::to_vec(&tree).at("write", &self.0)?)
    }

    fn tree(&self, digest: &Digest) -> Result<Tree> {
        serde_json::from_slice(&self.bytes(digest)?).at("read", self.path(digest))
    }

    /// The objects that a tree's files are in.
    pub fn files(&self, tree: &Digest) -> Result<Vec<Digest>> {
        let stored = |(_, content)| match content {
            Content::File(digest) | Content::Program(digest) => Some(digest),
            Content::Link(_) => None,
        };
        Ok(self.tree(tree)?.into_iter().filter_map(stored).collect())
    }

    pub fn get_tree(&self, digest: &Digest, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        let folder = files::real_path(folder)?;
        for (name, content) in self.tree(digest)? {
            let path = folder.join(&name);
            if !files::stays_inside(&name) || files::real_path(&path)? != path || path.is_symlink() {
                return Err(failed!("its file {} points outside its folder", name.display()));
            }
            let (digest, mode) = match &content {
                Content::File(digest) => (digest, 0o644),
                Content::Program(digest) => (digest, 0o755),
                Content::Link(target) => {
                    files::symlink(target, &path)?;
                    continue;
                }
            };
            files::create_parent(&path)?;
            let (mut contents, mut file) = (self.open(digest)?, File::create(&path).at("create", &path)?);
            io::copy(&mut contents, &mut file)
                .and_then(|_| file.set_permissions(fs::Permissions::from_mode(mode)))
                .at("write", &path)?;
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
