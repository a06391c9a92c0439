//! Linking the final build's machine code again, with no compiling and no LTO.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Built, Site};
use crate::error::{Result, failed};
use crate::process::{Cmd, Log};
use crate::shim::orders::Link;
use crate::store::files;
use crate::toolchain::elf::{Binary, Detail, code_digest};

/// How a link is to differ from the first.
#[derive(Clone, Debug, Default)]
pub struct Relink {
    /// Linked first, so that their symbols win and the libraries after them can serve them.
    pub first: Vec<PathBuf>,
    pub flags: Vec<String>,
    /// Otherwise it is stripped as the shipped program is.
    pub with_symbols: bool,
    /// Arguments to replace, and with what.
    pub swaps: BTreeMap<String, Vec<String>>,
    /// Takes the place of the object that rustc made.
    pub object: Option<PathBuf>,
}

fn is_rustc_object(word: &OsString) -> bool {
    word.as_encoded_bytes().ends_with(b".rcgu.o")
}

/// The links that made a variant's programs.
pub struct Links<'a> {
    site: &'a Site<'a>,
    pub built: &'a Built,
    /// For each program, unless its link passed the shims by.
    kept: Vec<Option<(PathBuf, Link)>>,
}

impl<'a> Links<'a> {
    /// Installing may rename and strip a program, so its link is found by its machine code.
    pub fn find(site: &'a Site<'a>, built: &'a Built) -> Result<Self> {
        let all = files::list(&built.kept().join("links"))?;
        let find = |program: &PathBuf| {
            let code = code_digest(program)?;
            let mut newest_first =
                all.iter().rev().filter_map(|kept| Some((kept.clone(), Link::read(kept).ok()?)));
            newest_first.find(|(kept, _)| code_digest(&kept.join(Link::PRODUCT)).as_ref() == Some(&code))
        };
        Ok(Self { site, built, kept: built.variant.paths().iter().map(find).collect() })
    }

    /// Where each program was first linked to.
    pub(super) fn outputs(&self) -> Vec<Option<PathBuf>> {
        self.kept.iter().map(|kept| kept.as_ref().map(|(_, link)| link.output.clone())).collect()
    }

    /// Whether the link of program number `index` has this argument.
    pub fn has_word(&self, index: usize, wanted: &str) -> bool {
        self.kept[index].iter().flat_map(|(_, link)| &link.command).any(|word| word == wanted)
    }

    /// The bitcode of program number `index` after rustc's LTO, if that made it one object.
    pub fn bitcode(&self, index: usize) -> Option<PathBuf> {
        let (_, link) = self.kept[index].as_ref()?;
        let [object] = link.command.iter().filter(|word| is_rustc_object(word)).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let object = self.built.kept().join(Path::new(object).strip_prefix(self.site.root()).ok()?);
        let bitcode = object.with_file_name(format!("{}.bc", files::name_of(&object).split('.').next()?));
        bitcode.is_file().then_some(bitcode)
    }

    /// Links program number `index` to `output`.
    pub fn link(&self, index: usize, relink: &Relink, output: &Path, log: &Log) -> Result<()> {
        let with_symbols = relink.with_symbols;
        let program = &self.built.variant.paths()[index];
        let (Some((kept, link)), Some(shipped)) = (&self.kept[index], Binary::read(program)) else {
            return Err(failed!("pgoforge did not see {} being linked", files::name_of(program)));
        };
        let inputs = kept.join(Link::INPUTS);
        for file in files::walk(&inputs)?.into_iter().filter(|file| !self.built.kept().join(file).exists()) {
            let draft = self.built.kept().join("restoring");
            files::copy(&inputs.join(&file), &draft)?;
            files::rename(&draft, &self.built.kept().join(file))?;
        }
        let strip = match shipped.detail {
            Detail::Stripped if !with_symbols => Some("-Wl,--strip-all"),
            // GNU ld cannot both strip and keep the relocations that BOLT needs.
            Detail::Symbols if !with_symbols || self.has_word(index, "-fuse-ld=lld") => {
                Some("-Wl,--strip-debug")
            }
            _ => None,
        };
        let runpath = shipped.runpath.iter().flat_map(|path| ["-Xlinker", "-rpath", "-Xlinker", path]);
        let swap = |word: OsString| match (&relink.object, relink.swaps.get(&*word.to_string_lossy())) {
            (Some(object), _) if is_rustc_object(&word) => vec![object.into()],
            (_, Some(words)) => words.iter().map(OsString::from).collect(),
            _ => vec![word],
        };
        let mut words: Vec<_> = without_finishing(&link.command).into_iter().flat_map(swap).collect();
        words.splice(1..1, relink.first.iter().map(OsString::from));
        let cmd = Cmd::from_words(words).args(strip).args(runpath).args(&relink.flags);
        let cmd = cmd.arg("-o").arg(output).folder(&link.folder).hidden_env([("PATH", &link.path)]);

        files::remove(output)?;
        files::create_parent(output)?;
        files::symlink(&self.built.kept(), &self.site.root())?;
        let result = cmd.makes(output, Some(log));
        files::remove(&self.site.root())?;
        result
    }
}

/// Drops stripping and run paths, which an install step may have changed since.
fn without_finishing(command: &[OsString]) -> Vec<OsString> {
    let is_strip = |flag: &str| ["-s", "-S", "--strip-all", "--strip-debug"].contains(&flag);
    let mut skip_next = false;
    let mut keep = |flag: &str| {
        let is_value = std::mem::replace(&mut skip_next, matches!(flag, "-rpath" | "--rpath"));
        !(is_value
            || skip_next
            || is_strip(flag)
            || flag.starts_with("-rpath=")
            || flag.starts_with("--rpath="))
    };
    let clean = |word: &OsString| match word.to_str().map(|text| (text, text.strip_prefix("-Wl,"))) {
        Some((_, Some(flags))) => {
            let flags: Vec<_> = flags.split(',').filter(|flag| keep(flag)).collect();
            (!flags.is_empty()).then(|| format!("-Wl,{}", flags.join(",")).into())
        }
        Some(("-s", None)) => None,
        _ => Some(word.clone()),
    };
    command.iter().filter_map(clean).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stripping_and_run_paths_are_dropped_however_they_are_spelled() {
        let command = [
            "cc",
            "-s",
            "-Wl,-O1,--strip-debug",
            "-Wl,-rpath",
            "-Wl,/a",
            "-Wl,-rpath,/b,-z,now",
            "-Wl,-rpath-link,/c",
        ];
        let kept = without_finishing(&command.map(OsString::from));
        assert_eq!(kept, ["cc", "-Wl,-O1", "-Wl,-z,now", "-Wl,-rpath-link,/c"]);
    }
}
