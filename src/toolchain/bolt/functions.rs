//! The functions that BOLT must leave as they are.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::read::elf::{Rela, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolIndex, SymbolKind, elf};

use super::layout::Elf;

/// After one of these comes a number that BOLT ignores when it looks for a function's counts.
const CLONE_MARKS: [&str; 4] = [".lto_priv.", ".constprop.", ".llvm.", ".__uniq."];

struct Function<'a> {
    name: &'a str,
    code: &'a [u8],
    is_in_text: bool,
}

/// A binary's functions, by address.
pub struct Functions<'a> {
    file: &'a Elf<'a>,
    all: BTreeMap<u64, Function<'a>>,
}

fn symbols<'a>(file: &'a Elf<'a>) -> impl Iterator<Item = impl ObjectSymbol<'a>> {
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
}

impl<'a> Functions<'a> {
    pub fn of(file: &'a Elf<'a>) -> Self {
        let all = symbols(file).filter_map(|symbol| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            let code = section.data_range(symbol.address(), symbol.size()).ok()??;
            let is_in_text = section.name().is_ok_and(|name| name == ".text" || name.starts_with(".text."));
            Some((symbol.address(), Function { name: symbol.name().ok()?, code, is_in_text }))
        });
        Self { file, all: all.collect() }
    }

    /// The addresses of those that moving or reordering could break.
    ///
    /// With a label's address, code can reach any other label by adding a constant, as in
    /// `goto *(&&first + offsets[i])`. No relocation marks those constants, so BOLT cannot mend them.
    /// And a function in a section of the project's own may be looked for there.
    pub fn fragile(&self) -> BTreeSet<u64> {
        let (mut found, mut in_tables) = (BTreeSet::new(), BTreeSet::new());
        for (place, target) in self.absolute_references() {
            let Some(owner) = self.around(target).filter(|owner| *owner != target) else { continue };
            match self.around(place) {
                Some(user) => found.extend([owner, user]),
                None => in_tables.extend([owner]),
            }
        }
        for (&start, function) in &self.all {
            let (mut has_own_address, mut computes_jumps) = (false, false);
            for instruction in Decoder::with_ip(64, function.code, start, DecoderOptions::NONE) {
                computes_jumps |= is_computed_jump(&instruction);
                if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
                    let target = instruction.ip_rel_memory_address();
                    has_own_address |= target == start;
                    if let Some(owner) = self.around(target).filter(|owner| *owner != target) {
                        found.extend([owner, start]);
                    }
                }
            }
            // A label can be at the very start, or come out of a table that is not a `switch`'s.
            if !function.is_in_text || computes_jumps && (has_own_address || in_tables.contains(&start)) {
                found.insert(start);
            }
        }
        found
    }

    /// The addresses of the untrained clones of `trained` functions, which BOLT would take for them.
    pub fn untrained_clones(&self, trained: &BTreeSet<&str>) -> BTreeSet<u64> {
        let family = |name: &'a str| CLONE_MARKS.iter().find_map(|mark| Some(name.split_once(mark)?.0));
        let named = || symbols(self.file).filter_map(|symbol| Some((symbol.address(), symbol.name().ok()?)));
        let (ran, others): (Vec<_>, Vec<_>) = named().partition(|(_, name)| trained.contains(name));
        let families: BTreeSet<_> = ran.iter().filter_map(|(_, name)| family(name)).collect();
        let ran: BTreeSet<_> = ran.into_iter().map(|(address, _)| address).collect();
        let clones =
            others.into_iter().filter(|(_, name)| family(name).is_some_and(|own| families.contains(own)));
        clones.map(|(address, _)| address).filter(|address| !ran.contains(address)).collect()
    }

    /// For `-skip-funcs-file`. BOLT adds `/1` or `/file.c/1` to the name of a local function.
    pub fn patterns(&self, addresses: &BTreeSet<u64>) -> String {
        let names: BTreeSet<_> =
            addresses.iter().filter_map(|start| Some(self.all.get(start)?.name)).collect();
        names.into_iter().map(|name| format!("{}(/.*)?\n", regex::escape(name))).collect()
    }

    /// One of the functions at `addresses` that is no longer there in `output`.
    pub fn moved(&self, addresses: &BTreeSet<u64>, output: &Self) -> Option<&str> {
        let gone = addresses.iter().filter(|start| !output.all.contains_key(start));
        gone.filter_map(|start| Some(self.all.get(start)?.name)).next()
    }

    /// The start of the function that holds `address`.
    fn around(&self, address: u64) -> Option<u64> {
        let (&start, function) = self.all.range(..=address).next_back()?;
        (address - start < function.code.len() as u64).then_some(start)
    }

    /// Where loaded code or data holds a whole address, and that address.
    fn absolute_references(&self) -> impl Iterator<Item = (u64, u64)> {
        const KINDS: [elf::RelocationType; 4] =
            [elf::R_X86_64_64, elf::R_X86_64_32, elf::R_X86_64_32S, elf::R_X86_64_GOTOFF64];
        let (file, sections) = (self.file, self.file.elf_section_table());
        let is_loaded = |section: &elf::SectionHeader64<LE>| section.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0;
        // The linker's own relocations are kept in sections that are not loaded, unlike the loader's.
        let lists = sections.iter().filter(move |list| {
            !is_loaded(list) && sections.section(list.info_link(LE)).is_ok_and(is_loaded)
        });
        let all = lists.filter_map(|list| list.rela(LE, file.data()).ok()?).flat_map(|(entries, _)| entries);
        all.filter(|entry| KINDS.contains(&entry.r_type(LE, false))).filter_map(|entry| {
            let symbol = file.symbol_by_index(SymbolIndex(entry.r_sym(LE, false) as usize)).ok()?;
            Some((entry.r_offset(LE), symbol.address().wrapping_add_signed(entry.r_addend(LE))))
        })
    }
}

/// A jump to an address that was worked out, and not read straight from a table at a fixed place.
fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Jmp
        && match instruction.op0_kind() {
            OpKind::Register => true,
            OpKind::Memory => ![Register::None, Register::RIP].contains(&instruction.memory_base()),
            _ => false,
        }
}
