//! One call of a shim, as pgoforge sees it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::program::wire;
use crate::error::{At, Result};
use crate::store::files;

/// A shim that is waiting to be told what to do.
pub(super) struct Caller {
    socket: BufReader<UnixStream>,
    /// The name of the tool that was called.
    pub name: String,
    pub folder: PathBuf,
    pub args: Vec<String>,
    /// False if `args` could not hold the arguments as they were given.
    pub is_text: bool,
    env: BTreeMap<OsString, OsString>,
    /// Set for each tool that it runs.
    added: Vec<OsString>,
    /// What it is to print when it exits.
    pub stdout: String,
    pub stderr: String,
}

/// How a call ends.
pub(super) enum Answer {
    /// The shim becomes this command, with its own arguments added.
    Become(Vec<String>),
    /// The shim becomes just this command.
    Instead(Vec<String>),
    Exit(i32),
}

impl Caller {
    pub fn greet(socket: UnixStream) -> Option<Self> {
        let mut socket = BufReader::new(socket);
        let [place, args, env] = [(); 3].map(|()| wire::receive(&mut socket).ok());
        let ([shim, folder], args) = (<[OsString; 2]>::try_from(place?).ok()?, args?);
        let is_text = args.iter().chain([&folder]).all(|arg| arg.to_str().is_some());
        Some(Self {
            name: files::name_of(shim.as_ref()),
            is_text,
            args: args.iter().map(files::text_of).collect(),
            folder: folder.into(),
            env: env?.as_chunks().0.iter().cloned().map(<(_, _)>::from).collect(),
            socket,
            added: Vec::new(),
            stdout: String::new(),
            stderr: String::new(),
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(std::ffi::OsStr::new(name))?.to_str()
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        let value = value.into();
        self.env.insert(name.into(), value.clone());
        self.added.extend([name.into(), value]);
    }

    /// A compiler's wrapper that looks for the next compiler on PATH would otherwise start the shim again.
    pub fn hide_shims(&mut self, shims: &Path) {
        let path = self.env.get(std::ffi::OsStr::new("PATH")).cloned().unwrap_or_default();
        let others = std::env::split_paths(&path).filter(|folder| folder != shims);
        self.set("PATH", std::env::join_paths(others).unwrap_or(path.clone()));
    }

    /// Runs a tool with its two streams going to these files, and gives its status.
    pub fn run(&mut self, words: &[String], [stdout, stderr]: [&Path; 2]) -> Result<i32> {
        self.order([wire::RUN.into(), stdout.into(), stderr.into()], words)?;
        self.status()
    }

    /// Runs a tool that uses LLVM, with its list of functions going to `list`.
    pub fn sift(&mut self, words: &[String], list: &Path) -> Result<i32> {
        self.order([wire::SIFT.into(), "".into(), list.into()], words)?;
        self.status()
    }

    pub fn answer(mut self, answer: Answer) -> Result<()> {
        match answer {
            Answer::Become(words) => self.order([wire::BECOME, "", ""].map(OsString::from), &words),
            Answer::Instead(words) => self.order([wire::INSTEAD, "", ""].map(OsString::from), &words),
            Answer::Exit(status) => {
                let fields = [wire::EXIT, &self.stdout, &self.stderr, &status.to_string()];
                wire::send(self.socket.get_ref(), &fields.map(OsString::from)).at("answer", &self.name)
            }
        }
    }

    fn order(&mut self, head: [OsString; 3], words: &[String]) -> Result<()> {
        let fields: Vec<_> = head.into_iter().chain(words.iter().map(OsString::from)).collect();
        let socket = self.socket.get_ref();
        wire::send(socket, &fields).and_then(|()| wire::send(socket, &self.added)).at("answer", &self.name)
    }

    /// A shim that has gone away, because the build ended it or it could not start the tool, has failed.
    fn status(&mut self) -> Result<i32> {
        let answer = wire::receive(&mut self.socket).unwrap_or_default();
        Ok(answer.first().and_then(|status| status.to_str()?.parse().ok()).unwrap_or(127))
    }
}
