//! Keeps each link in a form that can be repeated without running LTO again.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs, io};

use super::orders::{Link, Orders, Role, holds_lto_code};
use super::{cc, real, unique_name, value_of};

/// A link whose objects have been through LTO already.
pub fn run(orders: &Orders, mut args: Vec<OsString>) -> io::Result<ExitStatus> {
    orders.lead(&mut args);
    let capture = Capture::begin(orders, &args)?;
    let status = real(orders, &args).status()?;
    if let Some(capture) = capture.filter(|_| status.success()) {
        capture.finish(args)?;
    }
    Ok(status)
}

pub fn is_object(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "o" || ending == "obj")
}

pub struct Capture<'a> {
    orders: &'a Orders,
    kept: PathBuf,
    output: PathBuf,
}

impl<'a> Capture<'a> {
    pub fn begin(orders: &'a Orders, args: &[OsString]) -> io::Result<Option<Self>> {
        let Some(links) = &orders.links else { return Ok(None) };
        let output = std::path::absolute(value_of(args, "-o").map_or("a.out".as_ref(), Path::new))?;
        let kept = links.join(unique_name());
        fs::create_dir_all(kept.join(Link::INPUTS))?;
        Ok(Some(Self { orders, kept, output }))
    }

    /// The flags that make the linker leave the machine code of its LTO step behind.
    pub fn flags(&self) -> Vec<String> {
        let lto = self.orders.compile.iter().any(|flag| flag.starts_with("-flto"));
        let object = format!("--lto-obj-path={}/lto.o", self.kept.display());
        match self.orders.role {
            Role::Clang if lto => vec!["-Xlinker".into(), object],
            Role::Gcc if lto => vec!["-save-temps".into()],
            _ => Vec::new(),
        }
    }

    pub fn finish(self, args: Vec<OsString>) -> io::Result<()> {
        if !self.output.is_file() {
            return fs::remove_dir_all(&self.kept);
        }
        fs::copy(&self.output, self.kept.join(Link::PRODUCT))?;
        let mut machine_code = self.machine_code()?;
        let had_lto = !machine_code.is_empty();
        let mut command: Vec<OsString> = self.orders.real.iter().map(OsString::from).collect();
        let mut args = args.into_iter();
        while let Some(arg) = args.next() {
            let path = Path::new(&arg);
            if arg == "-o" {
                args.next();
            } else if had_lto && went_through_lto(path) {
                command.append(&mut machine_code);
            } else {
                self.keep_inputs(&arg)?;
                command.push(arg);
            }
        }
        command.append(&mut machine_code);
        let path = real(self.orders, &[]).get_envs().find_map(|(_, path)| path.map(OsString::from));
        let (folder, path) = (env::current_dir()?, path.unwrap_or_default());
        Link { folder, path, command, output: self.output }.write(&self.kept)
    }

    fn machine_code(&self) -> io::Result<Vec<OsString>> {
        let stem = self.output.file_name().unwrap_or_default().to_string_lossy();
        let mut objects = Vec::new();
        let folder = match self.orders.role {
            Role::Clang => &self.kept,
            Role::Gcc => self.output.parent().unwrap_or(&self.kept),
            _ => return Ok(objects),
        };
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let wanted = match self.orders.role {
                Role::Clang => name.starts_with("lto.o"),
                _ => name.starts_with(&format!("{stem}.ltrans")) && name.ends_with(".ltrans.o"),
            };
            if wanted && entry.metadata()?.len() > 0 {
                objects.push(entry.path().into_os_string());
            }
        }
        // Partitions are numbered in the order that the first link placed them.
        objects.sort_by_key(|path| (path.len(), path.clone()));
        if self.orders.role == Role::Gcc && !objects.is_empty() {
            objects.extend(self.early_debug_objects(folder, &stem)?);
        }
        Ok(objects)
    }

    /// With `-g`, gcc's machine code refers to debug information that it copied out of each object.
    fn early_debug_objects(&self, folder: &Path, stem: &str) -> io::Result<Vec<OsString>> {
        let resolution = fs::read_to_string(folder.join(format!("{stem}.res")))?;
        let inputs = resolution.lines().filter_map(|line| line.rsplit_once(' ')).map(|(file, _)| file);
        let copies = inputs.map(|file| PathBuf::from(format!("{file}.debug.temp.o")));
        Ok(copies.filter(|copy| copy.is_file()).map(OsString::from).collect())
    }

    /// rustc and some Makefiles delete a link's inputs as soon as it is done.
    fn keep_inputs(&self, arg: &OsString) -> io::Result<()> {
        let pieces = arg.as_bytes().split(|byte| b",=@".contains(byte));
        for piece in pieces.chain([arg.as_bytes()]).filter(|piece| !piece.is_empty()) {
            let Ok(file) = fs::canonicalize(std::ffi::OsStr::from_bytes(piece)) else { continue };
            let Ok(place) = file.strip_prefix(&self.orders.root) else { continue };
            let copy = self.kept.join(Link::INPUTS).join(place);
            if file.is_file() && !copy.exists() {
                fs::create_dir_all(copy.parent().unwrap_or(&self.kept))?;
                fs::hard_link(&file, &copy).or_else(|_| fs::copy(&file, &copy).map(drop))?;
            }
        }
        Ok(())
    }
}

fn went_through_lto(path: &Path) -> bool {
    (cc::is_source(path) && path.is_file())
        || (is_object(path) && fs::read(path).is_ok_and(|bytes| holds_lto_code(&bytes)))
}
