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

/// A digest in the making.
#[derive(Clone, Default)]
pub struct Key(Sha256);

impl std::io::Write for Key {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Key {
    pub fn new(kind: &str) -> Self {
        Self::default().with(kind)
    }

    pub fn with(mut self, input: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_writer(&mut self, input).expect("inputs are plain data with UTF-8 paths");
        self.feed(b"\n");
        self
    }

    /// Adds a file by its name, size and times, where reading it would cost too much.
    pub fn with_stamp(self, path: &Path) -> Self {
        self.with(&path.to_string_lossy()).with(&files::stamp(path))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn digest(self) -> Digest {
        let digit = |value: u8| char::from_digit(value.into(), 16).expect("below 16");
        let mut hex = String::with_capacity(64);
        hex.extend(self.0.finalize().iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        Digest(hex)
    }
}
