//! What a built program's own file says about it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use object::read::elf::{Dyn, ElfFile, FileHeader, ProgramHeader};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, SymbolKind, elf};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::process::Cmd;
use crate::store::{Digest, Key};

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Relro {
    #[default]
    None,
    Partial,
    Full,
}

/// How much a binary keeps for debuggers.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Detail {
    #[default]
    Stripped,
    Symbols,
    Debug,
}

/// A program or a shared library.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Binary {
    pub is_library: bool,
    pub is_static: bool,
    pub is_x86: bool,
    pub pie: bool,
    pub relro: Relro,
    pub executable_stack: bool,
    pub stack_protector: bool,
    /// The shared libraries that it loads.
    pub needed: BTreeSet<String>,
    /// The oldest glibc that can run it.
    pub glibc: Option<Vec<u32>>,
    pub runpath: Option<String>,
    pub soname: Option<String>,
    /// What it asks for its first thread, or 0.
    pub stack_size: u64,
    pub detail: Detail,
    pub text_size: u64,
}

const PROTECTED: [&str; 5] = [".data.rel.ro", ".got", ".dynamic", ".init_array", ".fini_array"];
/// No numbered symbol version shows that packed relocations need this glibc.
const GLIBC_FOR_RELR: [u32; 2] = [2, 36];

impl Binary {
    /// None for anything but an ELF program or shared library.
    pub fn read(path: &Path) -> Option<Self> {
        with_object(path, |file| match file {
            object::File::Elf64(file) => describe(file),
            object::File::Elf32(file) => describe(file),
            _ => None,
        })
    }
}

/// The file of each library that `program` loads, itself or through another library.
pub fn loaded_libraries(program: &Path) -> BTreeMap<String, PathBuf> {
    let listing = Cmd::new("ldd").arg(program).read().unwrap_or_default();
    let found = listing.lines().filter_map(|line| line.trim().split_once(" => "));
    found.filter_map(|(name, file)| Some((name.into(), file.rsplit_once(" (")?.0.into()))).collect()
}

/// A digest of the machine code, which stripping and installing leave as it is.
pub fn code_digest(path: &Path) -> Option<Digest> {
    with_object(path, |file| {
        let mut key = Key::default();
        // A file of debug information has the section, and nothing in it.
        key.feed(file.section_by_name(".text")?.data().ok().filter(|code| !code.is_empty())?);
        Some(key.digest())
    })
}

/// Whether it holds another file's debug information, and none of its code.
pub fn is_debug_file(path: &Path) -> bool {
    has_section(path, ".text") && code_digest(path).is_none()
}

pub fn section(path: &Path, name: &str) -> Option<Vec<u8>> {
    with_object(path, |file| Some(file.section_by_name(name)?.data().ok()?.to_vec()))
}

pub fn has_section(path: &Path, name: &str) -> bool {
    with_object(path, |file| file.section_by_name(name).map(drop)).is_some()
}

/// The first symbol that passes `test`, which gets its name and whether the binary defines it.
pub fn find_symbol(path: &Path, test: impl Fn(&str, bool) -> bool) -> Option<String> {
    // Through a `ReadCache`, each name would be a read of its own.
    let bytes = std::fs::read(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    symbols.find_map(|symbol| {
        symbol.name().ok().filter(|name| test(name, !symbol.is_undefined())).map(String::from)
    })
}

fn with_object<T>(
    path: &Path,
    read: impl for<'a> FnOnce(&object::File<'a, &'a ReadCache<File>>) -> Option<T>,
) -> Option<T> {
    let cache = ReadCache::new(File::open(path).ok()?);
    read(&object::File::parse(&cache).ok()?)
}

fn describe<'a, H: FileHeader, R: ReadRef<'a>>(file: &ElfFile<'a, H, R>) -> Option<Binary> {
    let (endian, data) = (file.endian(), file.data());
    let kind = file.elf_header().e_type(endian);
    if kind != elf::ET_EXEC && kind != elf::ET_DYN {
        return None;
    }
    let segment = |wanted| file.elf_program_headers().iter().find(|header| header.p_type(endian) == wanted);
    let sections = file.elf_section_table();
    let mut binary = Binary::default();
    let (mut binds_now, mut marked_pie, mut versions) = (false, false, Vec::new());
    if let Some((entries, link)) = sections.dynamic(endian, data).ok()? {
        let strings = sections.strings(endian, data, link).ok()?;
        for entry in entries {
            let text = || Some(String::from_utf8_lossy(entry.string(endian, strings).ok()?).into_owned());
            let value = entry.val(endian);
            match entry.tag(endian) {
                elf::DT_NEEDED => binary.needed.extend(text()),
                elf::DT_RUNPATH | elf::DT_RPATH => binary.runpath = text().filter(|path| !path.is_empty()),
                elf::DT_SONAME => binary.soname = text(),
                elf::DT_RELR => versions.push(GLIBC_FOR_RELR.to_vec()),
                elf::DT_BIND_NOW => binds_now = true,
                elf::DT_FLAGS => binds_now |= value & elf::DF_BIND_NOW.0 != 0,
                elf::DT_FLAGS_1 => marked_pie = value & elf::DF_1_PIE.0 != 0,
                _ => {}
            }
        }
    }
    if let Some((mut needs, link)) = sections.gnu_verneed(endian, data).ok()? {
        let strings = sections.strings(endian, data, link).ok()?;
        while let Some((_, mut names)) = needs.next().ok()? {
            while let Some(name) = names.next().ok()? {
                let name = str::from_utf8(name.name(endian, strings).ok()?).ok()?;
                versions.extend(name.strip_prefix("GLIBC_").and_then(version_numbers));
            }
        }
    }
    let has_loader = segment(elf::PT_INTERP).is_some();
    binary.is_library = kind == elf::ET_DYN && !has_loader && !marked_pie;
    binary.is_static = !has_loader && !binary.is_library;
    binary.is_x86 = file.architecture() == object::Architecture::X86_64;
    binary.pie = kind == elf::ET_DYN;
    binary.relro = match segment(elf::PT_GNU_RELRO) {
        Some(_) if binds_now || binary.is_static => Relro::Full,
        Some(_) => Relro::Partial,
        // A linker leaves the segment out where there is nothing to protect.
        None if PROTECTED.iter().all(|name| file.section_by_name(name).is_none()) => Relro::Full,
        None => Relro::None,
    };
    binary.executable_stack =
        segment(elf::PT_GNU_STACK).is_none_or(|stack| stack.p_flags(endian).0 & elf::PF_X.0 != 0);
    binary.stack_size = segment(elf::PT_GNU_STACK).map_or(0, |stack| stack.p_memsz(endian).into());
    binary.stack_protector = file.dynamic_symbols().any(|symbol| symbol.name() == Ok("__stack_chk_fail"));
    binary.glibc = versions.into_iter().max().filter(|_| !binary.is_static);
    binary.detail = match [".debug_info", ".symtab"].map(|name| file.section_by_name(name).is_some()) {
        [true, _] => Detail::Debug,
        [false, true] => Detail::Symbols,
        [false, false] => Detail::Stripped,
    };
    binary.text_size = file.section_by_name(".text").map_or(0, |text| text.size());
    Some(binary)
}

/// `2.17` as numbers that compare in order.
pub fn version_numbers(text: &str) -> Option<Vec<u32>> {
    text.split('.').map(|number| number.parse().ok()).collect()
}

pub fn version_text(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
}

/// Whether its symbols show a program with no functions but Rust's, and those that start any program.
pub fn is_all_rust(program: &Path) -> bool {
    const START_UP: [&str; 10] = [
        "_start",
        "_init",
        "_fini",
        "main",
        "atexit",
        "at_quick_exit",
        "pthread_atfork",
        "frame_dummy",
        "register_tm_clones",
        "deregister_tm_clones",
    ];
    // Rust's runtime brings these under C's names.
    static MATHEMATICS: LazyLock<Regex> = LazyLock::new(|| {
        let names = "cbrt|ceil|copysign|fabs|fdim|floor|fma|fm(ax|in)(imum(_num)?)?|fmod|rint|round(even)?|sqrt|trunc";
        Regex::new(&format!("^({names})(f|f16|f128)?$")).expect("valid")
    });
    let bytes = std::fs::read(program).unwrap_or_default();
    let Ok(file) = object::File::parse(&*bytes) else { return false };
    let functions =
        file.symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == SymbolKind::Text);
    let names: Vec<_> = functions.map(|symbol| symbol.name().unwrap_or_default()).collect();
    let is_rust = |name: &&str| name.starts_with("_R") || name.starts_with("_ZN") && name.contains("17h");
    let is_runtime = |name: &&str| {
        name.starts_with("__")
            || name.starts_with("rust_")
            || START_UP.contains(name)
            || MATHEMATICS.is_match(name)
    };
    names.iter().any(is_rust) && names.iter().all(|name| is_rust(name) || is_runtime(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::files;

    #[test]
    fn mathematics_from_rusts_runtime_is_no_c() {
        let folder = tempfile::tempdir().unwrap();
        let main =
            "fn main() { let n = std::env::args().count() as f32; println!(\"{}\", n.cbrt().floor() % n) }";
        files::write(&folder.path().join("main.rs"), main).unwrap();
        files::write(&folder.path().join("own.c"), "__attribute__((constructor)) void floors(void) {}")
            .unwrap();
        let script = "rustc main.rs -o alone && cc -c -fPIC own.c && rustc main.rs -Clink-arg=own.o -o mixed";
        Cmd::new("sh").args(["-c", script]).folder(folder.path()).read().unwrap();
        assert!(is_all_rust(&folder.path().join("alone")) && !is_all_rust(&folder.path().join("mixed")));
    }
}
