//! Running a program to its end, and the error if it fails.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use super::Cmd;
use super::ending::Ending;
use super::host::is_disk_full;
use super::log::{Log, tail};
use crate::error::{At, Error, Result};

impl Cmd {
    /// Runs to the end with both streams appended to `log`. Any status but 0 is an error.
    pub fn logged(&self, log: &Log) -> Result<()> {
        let file = log.announce(self)?;
        self.complete(&file, &file, log.path(), Some(log))
    }

    /// Runs to the end and returns standard output. Any status but 0 is an error.
    pub fn read(&self) -> Result<String> {
        let mut text = Vec::new();
        self.output(None)?.read_to_end(&mut text).at("read the output of", &self.program)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// As [`Cmd::read`], for a tool that answers on standard error.
    pub fn read_errors(&self) -> Result<String> {
        let file = tempfile::NamedTempFile::new().at("create a file in", std::env::temp_dir())?;
        let nowhere = File::options().write(true).open("/dev/null").at("open", "/dev/null")?;
        self.complete(&nowhere, file.as_file(), file.path(), None)?;
        Ok(String::from_utf8_lossy(&std::fs::read(file.path()).at("read", file.path())?).into())
    }

    /// As [`Cmd::read`], for output that may be too large to hold. Standard error goes to `log`.
    pub fn output(&self, log: Option<&Log>) -> Result<File> {
        let temporary = || tempfile::NamedTempFile::new().at("create a file in", std::env::temp_dir());
        // The program would fail to print, and be taken for broken.
        if is_disk_full(&std::env::temp_dir()) {
            return Err(std::io::Error::other("the disk is full")).at("write to", std::env::temp_dir());
        }
        let mut stdout = temporary()?.into_file();
        if let Some(log) = log {
            self.complete(&stdout, &log.announce(self)?, log.path(), Some(log))?;
        } else {
            let stderr = temporary()?;
            self.complete(&stdout, stderr.as_file(), stderr.path(), None)?;
        }
        stdout.rewind().at("read the output of", &self.program)?;
        Ok(stdout)
    }

    fn complete(&self, stdout: &File, stderr: &File, errors: &Path, log: Option<&Log>) -> Result<()> {
        let handle = |file: &File| file.try_clone().at("open", errors);
        let start = stderr.metadata().at("read", errors)?.len();
        let outcome = self.start(handle(stdout)?, handle(stderr)?)?.wait();
        log.iter().try_for_each(|log| self.scrub(log.path(), start))?;
        match outcome?.ending {
            Ending::Status(0) => Ok(()),
            // Room may have been freed since, and the failure must not pass for the tool's own.
            _ if tail(errors).contains("No space left on device") => {
                Err(std::io::Error::other("the disk is full")).at("run", &self.program)
            }
            ending => Err(self.failure(ending, &tail(errors), log.map(Log::path))),
        }
    }

    /// As [`Cmd::logged`], for a tool that is to write `product`. Some exit with 0 and write nothing.
    pub fn makes(&self, product: &Path, log: Option<&Log>) -> Result<()> {
        log.map_or_else(|| self.read().map(drop), |log| self.logged(log))?;
        match std::fs::metadata(product).is_ok_and(|facts| facts.len() > 0) {
            true => Ok(()),
            false => Err(self
                .failure(Ending::Status(0), "", None)
                .advise(format!("But it did not write {}.", product.display()))),
        }
    }

    /// The error for this command having ended as it did.
    pub fn failure(&self, ending: Ending, last_lines: &str, log: Option<&Path>) -> Error {
        let mut text = format!("the command {ending}\n  command: {self}");
        if let Some(folder) = &self.folder {
            text += &format!("\n  folder: {}", folder.display());
        }
        if let Some(log) = log {
            text += &format!("\n  log: {}", log.display());
        }
        text.extend(self.mask(last_lines).lines().map(|line| format!("\n  | {line}")));
        Error::Failed(text)
    }
}
