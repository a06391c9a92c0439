//! Whether all the code in a process would reach an allocator that is linked into its program.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile, FileHeader};
use object::{Object, ObjectSymbol, SymbolScope};

use super::dlopen;
use super::elf::{self, Binary};
use crate::error::{Result, failed};
use crate::store::files;

/// The same on every processor but MIPS.
const RTLD_DEEPBIND: u64 = 8;

/// What libc and other libraries call. musl has all but the last.
const FUNCTIONS: [&str; 10] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "valloc",
    "malloc_usable_size",
    "pvalloc",
];

/// These go to glibc's own heap, which would be all but empty. `mallopt` only tunes it, and does no harm.
const GLIBC_HEAP: &str = "mallinfo mallinfo2 malloc_info malloc_stats malloc_trim malloc_get_state \
    malloc_set_state mcheck mcheck_pedantic mcheck_check_all mprobe mtrace sbrk brk __sbrk cfree __morecore \
    __malloc_hook __realloc_hook __free_hook __memalign_hook __malloc_initialize_hook __after_morecore_hook \
    __libc_malloc __libc_calloc __libc_realloc __libc_free __libc_memalign __libc_valloc __libc_pvalloc";

/// libc's own files, and the compiler's runtimes. Their names are enough, so a cross build need not find them.
const SYSTEM_LIBRARIES: [&str; 12] = [
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "libpthread",
    "librt",
    "libutil",
    "libresolv",
    "libanl",
    "libgcc_s",
    "libstdc++",
    "libatomic",
];

/// Why another allocator could change what a program does.
#[derive(Clone, Debug, PartialEq)]
pub enum Hazard {
    /// What it loads so calls libc's `free`, on blocks from the program's `malloc`.
    DeepBind(PathBuf),
    UnknownFlags(PathBuf),
    /// What it loads so gets a libc of its own.
    Namespace(PathBuf),
    GlibcHeap(PathBuf, String),
    Unreadable(PathBuf),
    MissingLibrary(PathBuf, String),
    /// The allocation functions that libc would not find in the program.
    Hidden(Vec<&'static str>),
}

impl fmt::Display for Hazard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, fault) = match self {
            Self::DeepBind(file) => {
                (file, "loads code with RTLD_DEEPBIND, which would go past it to libc's `free`".into())
            }
            Self::UnknownFlags(file) => {
                (file, "calls `dlopen` with flags that cannot be shown to lack RTLD_DEEPBIND".into())
            }
            Self::Namespace(file) => (file, "calls `dlmopen`, which loads a second libc".into()),
            Self::GlibcHeap(file, name) => {
                (file, format!("uses `{name}`, which works on glibc's heap alone"))
            }
            Self::Unreadable(file) => (file, "has no symbol table to show how it uses the heap".into()),
            Self::MissingLibrary(file, name) => (file, format!("loads {name}, which is not here to be read")),
            Self::Hidden(names) => {
                return write!(
                    out,
                    "the program's link hides `{}` from libc, as a version script does",
                    names.join("`, `")
                );
            }
        };
        write!(out, "{} {fault}", files::name_of(file))
    }
}

/// The first reason not to replace the allocator, in a tree's `binaries` or a library that they load.
///
/// They must be built without it. Files that are not programs or shared libraries are passed over.
pub fn hazard(binaries: &[PathBuf]) -> Result<Option<Hazard>> {
    let own: BTreeSet<_> = binaries.iter().map(|path| stem(&files::name_of(path)).to_string()).collect();
    let mut seen: BTreeSet<_> = binaries.iter().cloned().collect();
    for path in binaries {
        // What a static program loads has a libc of its own already.
        let binary = Binary::read(path).filter(|binary| !binary.is_static && !elf::is_debug_file(path));
        let Some(binary) = binary else { continue };
        if let Some(hazard) = hazard_in(path)? {
            return Ok(Some(hazard));
        }
        let is_other = |name: &&String| !is_system(name) && !own.contains(stem(name));
        if !binary.needed.iter().any(|name| is_other(&name)) {
            continue;
        }
        let loaded = elf::loaded_libraries(path);
        if let Some(name) = binary.needed.iter().filter(is_other).find(|name| !loaded.contains_key(*name)) {
            return Ok(Some(Hazard::MissingLibrary(path.clone(), name.clone())));
        }
        for (_, library) in loaded.iter().filter(|(name, _)| is_other(name)) {
            if seen.insert(library.clone())
                && let Some(hazard) = hazard_in(library)?
            {
                return Ok(Some(hazard));
            }
        }
    }
    Ok(None)
}

/// `libz` for `libz.so.1.3`: a library is needed under the name of a link to its file.
fn stem(name: &str) -> &str {
    name.split_once(".so").map_or(name, |(stem, _)| stem)
}

fn is_system(library: &str) -> bool {
    SYSTEM_LIBRARIES.contains(&stem(library))
        || ["ld-linux", "ld-musl", "ld64.", "libc.musl"].iter().any(|start| library.starts_with(start))
}

fn hazard_in(path: &Path) -> Result<Option<Hazard>> {
    let (bytes, path) = (files::read(path)?, path.to_path_buf());
    let file = object::File::parse(&*bytes).ok().filter(|file| file.dynamic_symbols().next().is_some());
    let Some(file) = file else { return Ok(Some(Hazard::Unreadable(path))) };
    for symbol in file.dynamic_symbols() {
        // A program that sets one of the hooks holds its own copy of the variable.
        match symbol.name().unwrap_or_default() {
            "dlmopen" => return Ok(Some(Hazard::Namespace(path))),
            name if GLIBC_HEAP.split(' ').any(|known| known == name) => {
                return Ok(Some(Hazard::GlibcHeap(path, name.into())));
            }
            _ => {}
        }
    }
    Ok(match dlopen::flags(&file) {
        None => Some(Hazard::UnknownFlags(path)),
        Some(calls) => calls.iter().any(|flags| flags & RTLD_DEEPBIND != 0).then_some(Hazard::DeepBind(path)),
    })
}

/// For a `program` with an allocator linked in: the hazard, if libc would not call all of it.
pub fn hidden_functions(program: &Path) -> Result<Option<Hazard>> {
    let unreadable = || failed!("{} is not an ELF program", program.display());
    let binary = Binary::read(program).ok_or_else(unreadable)?;
    if binary.is_static {
        return Ok(None);
    }
    let bytes = files::read(program)?;
    let exported = match object::File::parse(&*bytes) {
        Ok(object::File::Elf64(file)) => unversioned_exports(&file),
        Ok(object::File::Elf32(file)) => unversioned_exports(&file),
        _ => None,
    };
    let exported = exported.ok_or_else(unreadable)?;
    let wanted = &FUNCTIONS[..FUNCTIONS.len() - usize::from(binary.glibc.is_none())];
    let hidden: Vec<_> = wanted.iter().copied().filter(|name| !exported.contains(name)).collect();
    Ok((!hidden.is_empty()).then_some(Hazard::Hidden(hidden)))
}

/// libc asks for each function under one of its own versions, which a project's version does not match.
fn unversioned_exports<'a, H: FileHeader>(file: &ElfFile<'a, H>) -> Option<BTreeSet<&'a str>> {
    let versions = file.elf_section_table().versions(file.endian(), file.data()).ok()?;
    let has_no_version = |index| {
        versions.as_ref().is_none_or(|versions| versions.version_index(file.endian(), index).is_global())
    };
    let exports =
        file.dynamic_symbols().filter(|symbol| is_visible(symbol) && has_no_version(symbol.index()));
    Some(exports.filter_map(|symbol| symbol.name().ok()).collect())
}

fn is_visible<'a>(symbol: &impl ObjectSymbol<'a>) -> bool {
    !symbol.is_undefined() && symbol.scope() == SymbolScope::Dynamic
}

/// The symbols of an object file that a link can export.
pub fn visible_definitions(object: &Path) -> Result<BTreeSet<String>> {
    let bytes = files::read(object)?;
    let file = object::File::parse(&*bytes)
        .map_err(|cause| failed!("{} is not an object file: {cause}", object.display()))?;
    Ok(file.symbols().filter(is_visible).filter_map(|symbol| Some(symbol.name().ok()?.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Cmd;

    /// Builds `source` with each of gcc's ways to call a library, and gives what `judge` makes of each.
    fn judged(source: &str, flags: &str, judge: impl Fn(&Path) -> Option<Hazard>) -> Vec<Option<Hazard>> {
        let folder = tempfile::tempdir().unwrap();
        let headers = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <malloc.h>\n";
        files::write(&folder.path().join("app.c"), format!("{headers}{source}")).unwrap();
        let ways =
            ["-O0", "-O2 -s", "-O2 -fno-plt", "-O2 -fno-pie -no-pie", "-O2 -fcf-protection -Wl,-z,ibtplt"];
        let build = |way| {
            let script = format!("{flags}; gcc -w {way} app.c -o app $flags");
            Cmd::new("sh").args(["-ec", &script]).folder(folder.path()).read().unwrap();
            judge(&folder.path().join("app"))
        };
        ways.map(build).into()
    }

    fn hazards(source: &str, flags: &str) -> Vec<Option<Hazard>> {
        judged(source, flags, |app| hazard(&[app.into()]).unwrap())
    }

    fn opening(flags: &str) -> String {
        format!("int main(int count, char **words) {{ return !dlopen(words[1], {flags}); }}")
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn constant_flags_of_dlopen_are_read() {
        let as_tail = "void *open_it(char *name) { return dlopen(name, RTLD_NOW); }";
        let plain = hazards(&(opening("RTLD_GLOBAL | RTLD_LAZY") + as_tail), ":");
        assert!(plain.iter().all(Option::is_none), "{plain:?}");
        let deep = hazards(&(opening("RTLD_NOW | RTLD_DEEPBIND") + as_tail), ":");
        assert!(deep.iter().all(|found| matches!(found, Some(Hazard::DeepBind(_)))), "{deep:?}");
    }

    #[test]
    fn flags_that_vary_and_a_taken_address_are_not_shown_safe() {
        let unsafe_uses = [
            opening("count"),
            opening("count > 2 ? RTLD_NOW | RTLD_DEEPBIND : RTLD_NOW"),
            opening("RTLD_NOW") + "void *(*opener)(const char *, int) = dlopen;",
            opening("RTLD_NOW") + "void *opener(void) { return dlopen; }",
        ];
        for source in unsafe_uses {
            let found = hazards(&source, ":");
            assert!(found.iter().all(Option::is_some), "{source}: {found:?}");
        }
    }

    #[test]
    fn a_loaded_library_counts_as_the_program_does() {
        let library = |body: &str| {
            format!(
                "echo 'int use(void) {{ return {body}; }}' | gcc -std=gnu89 -w -shared -fPIC -xc - -o libuse.so; \
                 flags=\"-L. -luse -Wl,-rpath,$PWD\""
            )
        };
        let found =
            |script: &str| hazards("int use(void); int main(void) { return use(); }", script).remove(0);
        assert_eq!(found(&library("0")), None);
        assert!(matches!(found(&library("dlmopen(-1L, 0, 2)")), Some(Hazard::Namespace(_))));
        assert!(matches!(found(&library("malloc_trim(0)")), Some(Hazard::GlibcHeap(..))));
        assert!(matches!(found(&(library("0") + "/gone")), Some(Hazard::MissingLibrary(..))));
    }

    #[test]
    fn a_version_script_that_hides_or_renames_the_allocator_is_noticed() {
        let source = FUNCTIONS
            .map(|name| format!("void own_{name}(void) __asm__(\"{name}\"); void own_{name}(void) {{}}"));
        let source = source.concat() + "int main(void) {}";
        let with = |script: &str| {
            let flags = format!("echo '{script}' >map; flags='-rdynamic -Wl,--version-script=map'");
            judged(&source, &flags, |app| hidden_functions(app).unwrap()).remove(1)
        };
        assert_eq!(with("APP_1 { global: main; };"), None);
        assert_eq!(with("{ global: main; local: *; };"), Some(Hazard::Hidden(FUNCTIONS.into())));
        assert_eq!(with("APP_1 { global: free; };"), Some(Hazard::Hidden(vec!["free"])));
    }
}
