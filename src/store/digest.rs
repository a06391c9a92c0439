//! SHA-256 digests of files, trees and the inputs of steps.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::files;
use crate::error::{At, Result};

/// In lower-case hexadecimal.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Digest(String);

impl Digest {
    pub fn of_file(path: &Path) -> Result<Self> {
        File::open(path).and_then(Self::of_stream).at("read", path)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut key = Key::default();
        key.feed(bytes);
        key.digest()
    }

    pub fn of_stream(mut stream: impl Read) -> std::io::Result<Self> {
        let (mut key, mut buffer) = (Key::default(), [0; 32 << 10]);
        loop {
            match stream.read(&mut buffer)? {
                0 => return Ok(key.digest()),
                count => key.feed(&buffer[..count]),
            }
        }
    }

    /// A file's contents, or where a symbolic link points.
    pub fn of_entry(path: &Path) -> Result<Self> {
        match fs::read_link(path) {
            Ok(target) => Ok(Key::new("link").with(&target.to_string_lossy()).digest()),
            Err(_) => Self::of_file(path),
        }
    }

    pub fn of_tree(root: &Path) -> Result<Self> {
        Self::of_files(Key::new("tree"), root, files::walk(root)?)
    }

    /// Over the `names` and the contents of some files under `root`.
    pub fn of_files(mut key: Key, root: &Path, names: Vec<PathBuf>) -> Result<Self> {
        for file in names {
            key = key.with(&file.to_string_lossy()).with(&Self::of_entry(&root.join(file))?);
        }
        Ok(key.digest())
    }

    pub fn short(&self) -> &str {
        self.0.get(..16).unwrap_or(&self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A digest in the making. Its latest inputs are kept as text, from which a store takes its own path.
#[derive(Clone, Default)]
pub struct Key {
    hash: Sha256,
    text: Vec<u8>,
}

impl Key {
    pub fn new(kind: &str) -> Self {
        Self::default().with(kind)
    }

    pub fn with(mut self, input: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_writer(&mut self.text, input).expect("inputs are plain data with UTF-8 paths");
        self.text.push(b'\n');
        self
    }

    pub(super) fn rewritten(self, rewrite: impl FnOnce(&str) -> String) -> Self {
        Self { text: rewrite(&String::from_utf8_lossy(&self.text)).into(), ..self }
    }

    /// Adds a file by its name, size and times, where reading it would cost too much.
    pub fn with_stamp(self, path: &Path) -> Self {
        self.with(&path.to_string_lossy()).with(&files::stamp(path))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.hash.update(std::mem::take(&mut self.text));
        self.hash.update(bytes);
    }

    pub fn digest(mut self) -> Digest {
        self.feed(&[]);
        let digit = |value: u8| char::from_digit(value.into(), 16).expect("below 16");
        let mut hex = String::with_capacity(64);
        hex.extend(self.hash.finalize().iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        Digest(hex)
    }
}
