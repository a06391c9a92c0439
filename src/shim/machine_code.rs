//! Telling objects for LTO from machine code, and keeping the machine code that a link's LTO step makes.

use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use super::cache::text_of;
use super::caller::{Answer, Caller};
use super::compiler::Compiler;
use super::setup::Shims;
use crate::error::{Result, failed};
use crate::process::Cmd;
use crate::store::files;
use crate::toolchain::Family;

/// Tell the shim of gcc's `lto-wrapper` where the real one is, and where its objects are to be kept.
const REAL: &str = "PGOFORGE_LTO_WRAPPER";
const FOLDER: &str = "PGOFORGE_MACHINE_CODE";

/// An object on its own, or a member of an archive.
pub(super) struct Member {
    pub name: String,
    pub bytes: Vec<u8>,
    /// Where a thin archive's member is.
    pub file: Option<PathBuf>,
}

impl Member {
    /// Whether it holds a compiler's own form of the code, which only LTO can use.
    pub fn is_for_lto(&self) -> bool {
        let has_gccs = |file: object::File<'_>| {
            file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_")))
        };
        self.bytes.starts_with(b"BC\xc0\xde") || object::File::parse(&*self.bytes).is_ok_and(has_gccs)
    }

    fn is_object(&self) -> bool {
        let is_relocatable = |file: object::File<'_>| file.kind() == object::ObjectKind::Relocatable;
        object::File::parse(&*self.bytes).is_ok_and(is_relocatable) || self.is_for_lto()
    }
}

/// The objects in a file, and whether it is an archive.
pub(super) fn members(path: &Path) -> Result<(Vec<Member>, bool)> {
    let bytes = files::read(path)?;
    let Ok(archive) = ArchiveFile::parse(&*bytes) else {
        let whole = Member { name: files::name_of(path), bytes, file: None };
        return Ok((Vec::from_iter(Some(whole).filter(Member::is_object)), false));
    };
    let mut found = Vec::new();
    for member in archive.members().flatten() {
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let file = member.is_thin().then(|| path.with_file_name(&name));
        let own = || Ok(member.data(&*bytes).unwrap_or_default().to_vec());
        let bytes = file.as_deref().map_or_else(own, files::read)?;
        found.push(Member { name: files::name_of(name.as_ref()), bytes, file });
    }
    found.retain(Member::is_object);
    Ok((found, true))
}

/// Whether an object, or one in an archive, is for LTO.
pub fn holds_lto_code(path: &Path) -> Result<bool> {
    Ok(members(path)?.0.iter().any(Member::is_for_lto))
}

/// Writes an archive of the `members` that are machine code already.
pub(super) fn write_native_archive(members: &[Member], archive: &Path, scratch: &Path) -> Result<()> {
    files::write(archive, "!<arch>\n")?;
    let mut names = Vec::new();
    for (number, member) in members.iter().filter(|member| !member.is_for_lto()).enumerate() {
        // Two members may have one name.
        names.push(Path::new(&number.to_string()).join(&member.name));
        files::write(&scratch.join(&names[number]), &member.bytes)?;
    }
    names.chunks(1000).try_for_each(|some| {
        Cmd::new("ar").arg("qcsD").arg(archive).args(some).folder(scratch).read().map(drop)
    })
}

/// gcc looks for this in the folders that `-B` names, where it must find no other shim.
pub(super) fn wrapper(shims: &Shims<'_>) -> PathBuf {
    shims.folder().join("gcc-programs/lto-wrapper")
}

/// The flags that make a link leave the machine code of its LTO step in `folder`.
pub(super) fn flags(
    shims: &Shims<'_>,
    caller: &mut Caller,
    compiler: &Compiler,
    folder: &Path,
) -> Result<Vec<String>> {
    files::create_folder(folder)?;
    Ok(match compiler.cc.family {
        Family::Clang => vec![format!("-Wl,--lto-obj-path={}/lto.o", folder.display())],
        Family::Gcc => {
            caller.set(REAL, &compiler.lto_wrapper);
            caller.set(FOLDER, folder);
            vec![format!("-B{}", wrapper(shims).with_file_name("").display())]
        }
    })
}

/// The objects in such a `folder`, in the order in which the link placed them.
pub(super) fn made(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_object = |file: &PathBuf| {
        files::name_of(file).starts_with("lto.o") && files::size(file).is_ok_and(|size| size > 0)
    };
    let mut objects: Vec<_> = files::list(folder)?.into_iter().filter(is_object).collect();
    objects.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(objects)
}

/// Runs gcc's `lto-wrapper`, which prints the objects that it made, and that the linker will delete.
pub(super) fn keep_gccs(caller: &mut Caller) -> Result<Answer> {
    let (Some(real), Some(folder)) = (caller.variable(REAL), caller.variable(FOLDER).map(PathBuf::from))
    else {
        return Err(failed!("`{}` is no tool of this build", caller.name));
    };
    let words = [&[real.to_string()], &caller.args[..]].concat();
    let status = caller.run(&words, [&folder.join("stdout"), &folder.join("stderr")])?;
    (caller.stdout, caller.stderr) = (text_of(&folder.join("stdout")), text_of(&folder.join("stderr")));
    for (number, object) in caller.stdout.lines().enumerate().filter(|_| status == 0) {
        files::copy(&caller.folder.join(object), &folder.join(format!("lto.o{number}")))?;
    }
    Ok(Answer::Exit(status))
}
