//! Log files, and the part of one that goes into an error.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Cmd, mask};
use crate::error::{At, Result};

/// The commands of one step, each followed by its output.
#[derive(Clone, Debug)]
pub struct Log(PathBuf);

impl Log {
    pub fn create(path: PathBuf) -> Result<Self> {
        File::create(&path).at("create", &path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn announce(&self, cmd: &Cmd) -> Result<File> {
        let mut file = File::options().append(true).open(&self.0).at("open", &self.0)?;
        writeln!(file, "{PROMPT}{cmd}").at("write", &self.0)?;
        Ok(file)
    }
}

const PROMPT: &str = "pgoforge$ ";

/// The last lines that the last command wrote to a file.
pub fn tail(path: &Path) -> String {
    const BYTES: u64 = 16 << 10;
    const LINES: usize = 20;
    const WIDTH: usize = 400;
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
        file.read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    // A secret would not be known once it is cut.
    let text = mask(&text);
    let own = text.lines().rev().take_while(|line| !line.starts_with(PROMPT));
    let mut lines: Vec<String> = own.take(LINES).map(|line| line.chars().take(WIDTH).collect()).collect();
    lines.reverse();
    lines.join("\n")
}
