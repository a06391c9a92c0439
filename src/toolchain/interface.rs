//! What a binary offers to the rest of a process, and asks of it, as far as its file shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Object, ObjectSection, Relocation, RelocationKind, RelocationTarget, elf};

/// How the names of the sections that compilers, linkers and BOLT make begin.
const TOOLS_SECTIONS: &str = ".text .data .rodata .bss .tdata .tbss .lbss .ldata .lrodata .sdata .sbss .init .fini \
    .preinit_array .ctors .dtors .plt .iplt .got .rel .dyn .hash .interp .gnu.hash .gnu.version .gnu.build .gnu.lto \
    .gnu.debuglto .gnu.warning .eh_frame .sframe .gcc_except_table .tm_clone_table .jcr .ARM .riscv .comment .debug \
    .zdebug .gdb_index .symtab .strtab .shstrtab .note.gnu.property .note.gnu.gold .note.bolt .note.pgoforge .bolt .llvm \
    __llvm .GCC.command.line .stapsdt .note.stapsdt";
/// What linkers and start-up files define, which nothing looks up in a program.
const TOOLS_SYMBOLS: &str = "_init _fini _start _end _edata _etext __etext etext edata end __bss_start __bss_start__ \
    __bss_end__ _bss_end__ __end__ __data_start data_start _IO_stdin_used __dso_handle __TMC_END__";
/// How the names of the profile runtimes' symbols begin, and those of Rust's own, which hold a hash of the build.
const PASSING_SYMBOLS: &str = "__llvm_ __gcov lprof __start_ __stop_ __wrap_ __bolt __hot_ pgoforge_ _R __rust rust_ \
    __rdl_ DW.ref. anon. mangle_path";

#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub loader: Option<String>,
    /// Each as `name` or `name@version`. C++'s inline functions are left out, since every user has its own.
    pub exports: BTreeSet<String>,
    pub imports: BTreeSet<String>,
    /// How many functions run before `main` or when it is loaded.
    pub constructors: u64,
    /// The sections that no tool makes of its own accord. Those that hold a table in memory have their size.
    pub sections: BTreeMap<String, Option<u64>>,
    /// The protections of control flow that its notes ask the processor for.
    pub protections: BTreeSet<&'static str>,
}

impl Interface {
    /// None for anything but an ELF file.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = std::fs::read(path).ok()?;
        match object::File::parse(&*bytes).ok()? {
            object::File::Elf64(file) => describe(&file),
            object::File::Elf32(file) => describe(&file),
            _ => None,
        }
    }
}

fn starts_with_any(name: &str, starts: &str) -> bool {
    starts.split_whitespace().any(|start| name.starts_with(start))
}

/// Where a program has its copies of libraries' variables. Compilers differ in whether they make any.
fn copied_variables<H: FileHeader>(file: &ElfFile<'_, H>) -> BTreeSet<u64> {
    // Each processor has its own number for that relocation. It alone puts a symbol, and no address, in the symbol's place.
    let is_copy = |(place, relocation): &(u64, Relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return false };
        let symbol = file.elf_dynamic_symbol_table().symbol(index);
        relocation.kind() == RelocationKind::Unknown
            && symbol.is_ok_and(|symbol| symbol.st_value(file.endian()).into() == *place)
    };
    file.dynamic_relocations().into_iter().flatten().filter(is_copy).map(|(place, _)| place).collect()
}

fn describe<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<Interface> {
    let (endian, data, mut found) = (file.endian(), file.data(), Interface::default());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    found.loader =
        file.elf_program_headers().iter().find_map(|own| own.interpreter(endian, data).ok()?).map(text);

    let (symbols, versions) =
        (file.elf_dynamic_symbol_table(), file.elf_section_table().versions(endian, data).ok()?);
    let copies = copied_variables(file);
    for (index, symbol) in symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let name = text(symbols.symbol_name(endian, symbol).ok()?);
        let version = versions
            .as_ref()
            .and_then(|table| table.version(table.version_index(endian, index).index()).ok()?);
        let is_inline =
            name.starts_with("_Z") && (symbol.st_bind() != elf::STB_GLOBAL || name.contains("17h"));
        let is_copy = symbol.st_size(endian).into() > 0 && copies.contains(&symbol.st_value(endian).into());
        if symbol.is_undefined(endian) || is_copy {
            found.imports.insert(name);
        } else if !is_inline
            && !starts_with_any(&name, PASSING_SYMBOLS)
            && !TOOLS_SYMBOLS.split_whitespace().any(|own| own == name)
        {
            found
                .exports
                .insert(version.map_or(name.clone(), |version| format!("{name}@{}", text(version.name()))));
        }
    }

    for section in file.sections() {
        let (name, header) = (section.name().unwrap_or_default(), section.elf_section_header());
        if [".init_array", ".preinit_array"].iter().any(|start| name.starts_with(start)) {
            found.constructors += section.size() / if file.is_64() { 8 } else { 4 };
        } else if !name.is_empty() && !starts_with_any(name, TOOLS_SECTIONS) {
            let flags = header.sh_flags(endian);
            let is_table = flags.0 & (elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0) == elf::SHF_ALLOC.0
                && !name.starts_with(".note");
            found.sections.insert(name.into(), is_table.then(|| section.size()));
        }
        let Ok(Some(mut notes)) = header.notes(endian, data) else { continue };
        while let Some(mut properties) =
            notes.next().ok().flatten().and_then(|note| note.gnu_properties(endian))
        {
            while let Some(property) = properties.next().ok().flatten() {
                let names = match property.pr_type() {
                    elf::GNU_PROPERTY_X86_FEATURE_1_AND => ["IBT", "SHSTK", ""],
                    elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND
                        if file.architecture() == object::Architecture::Aarch64 =>
                    {
                        ["BTI", "PAC", "GCS"]
                    }
                    _ => continue,
                };
                let bits = property.data_u32(endian).unwrap_or(0);
                found.protections.extend(
                    (0..3)
                        .filter(|bit| bits >> bit & 1 == 1 && !names[*bit].is_empty())
                        .map(|bit| names[bit]),
                );
            }
        }
    }
    Some(found)
}
