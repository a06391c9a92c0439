//! Keeps BOLT's output in a shape that `strip`, `objcopy` and `patchelf` can rewrite.
//!
//! BOLT needs one more program header for its new code. By default it moves the whole table to the
//! end of the file, and those tools then make a file that crashes, and exit 0. With
//! `-use-gnu-stack` it takes the stack's header instead, which would leave the stack executable. So
//! the link reserves a header, by way of a note, and the stack's is written back over that one.

use object::read::elf::{ElfFile64, ElfSection64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf, pod};

use crate::error::{Error, Result, failed};

pub type Elf<'a> = ElfFile64<'a, LE>;
type Header = elf::ProgramHeader64<LE>;

/// The section that reserves the header.
const SPARE_NOTE: &str = ".note.pgoforge";

/// Linkers put neighbouring notes of one alignment under one header. Other notes have 4 or 8.
pub fn spare_note_source() -> String {
    format!(
        r#"__asm__(".pushsection {SPARE_NOTE}, \"a\", @note; .balign 2;"
                   ".long 9, 0, 0; .asciz \"pgoforge\"; .zero 3; .popsection");"#
    )
}

pub fn parse(bytes: &[u8]) -> Result<Elf<'_>> {
    let file = Elf::parse(bytes).ok().filter(|file| file.architecture() == object::Architecture::X86_64);
    file.ok_or_else(other_processor)
}

fn other_processor() -> Error {
    failed!("only x86-64 code can be checked for what BOLT would break")
}

fn headers<'a>(file: &Elf<'a>, kind: elf::ProgramType) -> impl Iterator<Item = &'a Header> + use<'a> {
    file.elf_program_headers().iter().filter(move |header| header.p_type(LE) == kind)
}

/// Whether `header` spans the section `name`, and nothing else.
fn spans(file: &Elf<'_>, header: &Header, name: &str) -> bool {
    let span = (header.p_vaddr(LE), header.p_memsz(LE));
    file.section_by_name(name).is_some_and(|section| (section.address(), section.size()) == span)
}

/// The number of the spare header, and the stack's header.
pub fn spare_and_stack<'a>(file: &Elf<'a>) -> Result<(usize, &'a Header)> {
    let is_spare = |header: &Header| header.p_type(LE) == elf::PT_NOTE && spans(file, header, SPARE_NOTE);
    let spare = file.elf_program_headers().iter().position(is_spare);
    spare.zip(headers(file, elf::PT_GNU_STACK).next()).ok_or_else(|| {
        failed!(
            "the link left no program header for {SPARE_NOTE}, or none for the stack, so BOLT's output \
             would not survive `strip`; a linker script can cause this"
        )
    })
}

/// Whether the file was linked so that its code can be mapped on huge pages.
pub fn is_for_huge_pages(file: &Elf<'_>) -> bool {
    headers(file, elf::PT_LOAD).any(|header| header.p_align(LE) >= 2 << 20)
}

/// Gives `output`, which BOLT made from `input`, the stack's header again.
pub fn restore_stack(input: &Elf<'_>, output: &mut [u8]) -> Result<()> {
    let (spare, stack) = spare_and_stack(input)?;
    let table = |file: &Elf<'_>| (file.elf_header().e_phoff(LE), file.elf_program_headers().len());
    let (start, _) = table(input);
    let rewritten = parse(output)?;
    if table(&rewritten) != table(input) || rewritten.elf_program_headers()[spare].p_type(LE) != elf::PT_NOTE
    {
        return Err(fragile("its program headers have moved"));
    }
    put(output, start, spare, stack);
    Ok(())
}

/// Points an exported `_end` at the end of the data again.
///
/// BOLT makes it the end of its new code, and absolute, so that the loader no longer moves it with
/// the program. The Boehm collector looks for its roots below it.
pub fn restore_end(input: &Elf<'_>, output: &mut [u8]) -> Result<()> {
    let Some(end) = input.dynamic_symbols().find(|symbol| symbol.name() == Ok("_end")) else { return Ok(()) };
    let Some(section) = end.section_index().and_then(|index| input.section_by_index(index).ok()) else {
        return Ok(());
    };
    let rewritten = parse(output)?;
    let same = |other: &ElfSection64<'_, '_, LE>| {
        other.address() == section.address() && other.size() == section.size()
    };
    let table = rewritten.section_by_name(".dynsym").and_then(|table| table.file_range());
    let (Some((start, _)), Some(section)) = (table, rewritten.sections().find(same)) else {
        return Err(failed!("BOLT's output has lost the place of `_end`"));
    };
    let mut symbol = *end.elf_symbol();
    symbol.st_shndx.set(LE, elf::SymbolSection(section.index().0 as u16));
    put(output, start, end.index().0, &symbol);
    Ok(())
}

/// Overwrites an entry of the table at `start`.
fn put<T: pod::Pod>(file: &mut [u8], start: u64, index: usize, entry: &T) {
    file[start as usize + index * size_of::<T>()..][..size_of::<T>()].copy_from_slice(pod::bytes_of(entry));
}

/// Those tools lay a file out again from its sections, so the segments must say nothing else.
pub fn check(input: &Elf<'_>, output: &Elf<'_>) -> Result<()> {
    let loads: Vec<_> = headers(output, elf::PT_LOAD).collect();
    let end = |load: &Header| load.p_vaddr(LE) + load.p_memsz(LE);
    if loads.windows(2).any(|pair| end(pair[0]) > pair[1].p_vaddr(LE)) {
        return Err(fragile("its segments overlap, or are out of order"));
    }
    for section in output.sections().filter(|section| section.size() > 0) {
        let header = section.elf_section_header();
        let is_loaded = header.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0;
        let holds_it = |load: &&Header| {
            section.address().checked_sub(load.p_vaddr(LE)).is_some_and(|place| {
                place + section.size() <= load.p_filesz(LE)
                    && load.p_offset(LE) + place == header.sh_offset(LE)
            })
        };
        if is_loaded && header.sh_type(LE) != elf::SHT_NOBITS && !loads.iter().any(holds_it) {
            return Err(fragile(&format!("no segment holds {}", section.name().unwrap_or("a section"))));
        }
    }
    if !headers(output, elf::PT_GNU_EH_FRAME).all(|header| spans(output, header, ".eh_frame_hdr")) {
        return Err(fragile("its index of unwind tables is not the section .eh_frame_hdr"));
    }
    let kept = [elf::PT_GNU_STACK, elf::PT_GNU_RELRO, elf::PT_GNU_PROPERTY, elf::PT_TLS, elf::PT_INTERP];
    let is_kept = |kind| headers(input, kind).map(pod::bytes_of).eq(headers(output, kind).map(pod::bytes_of));
    let properties = |file: &Elf<'_>| Some(file.section_by_name(".note.gnu.property")?.data().ok()?.to_vec());
    if !kept.into_iter().all(is_kept) || properties(input) != properties(output) {
        return Err(fragile("its stack, loader, thread-local data or hardening has changed"));
    }
    Ok(())
}

fn fragile(reason: &str) -> Error {
    failed!("BOLT's output cannot be shown to survive `strip`: {reason}")
}
