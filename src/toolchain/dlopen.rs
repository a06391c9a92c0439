//! The flags that a binary passes to `dlopen`, read from its machine code.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use object::{SectionKind, elf};

/// How far before a call its flags may be set.
const MOST_INSTRUCTIONS: usize = 24;

/// The flags of every call that `file` makes. None if there may be a call whose flags are not a constant.
pub(super) fn flags(file: &object::File<'_>) -> Option<Vec<u64>> {
    let imports: Vec<_> = file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_undefined() && symbol.name() == Ok("dlopen"))
        .collect();
    if imports.is_empty() {
        return Some(Vec::new());
    }
    // In a program that is not position-independent, an import has an address once that is taken.
    if file.architecture() != Architecture::X86_64 || imports.iter().any(|symbol| symbol.address() != 0) {
        return None;
    }
    let mut slots = Vec::new();
    for (place, relocation) in file.dynamic_relocations()? {
        if imports.iter().any(|symbol| relocation.target() == RelocationTarget::Symbol(symbol.index())) {
            let RelocationFlags::Elf { r_type: elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT } =
                relocation.flags()
            else {
                return None;
            };
            slots.push(place);
        }
    }
    let (mut tables, mut code) = (Vec::new(), Vec::new());
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let list = if section.name().ok()?.starts_with(".plt") { &mut tables } else { &mut code };
        list.push((section.address(), section.data().ok()?));
    }
    let found = calls(&code, &slots, &stubs(&tables, &slots))?;
    // A slot with no call at all is reached in some way that this does not know.
    (slots.is_empty() || !found.is_empty()).then_some(found)
}

fn decode<'a>(sections: &'a [(u64, &'a [u8])]) -> impl Iterator<Item = Instruction> + 'a {
    sections.iter().flat_map(|(address, bytes)| Decoder::with_ip(64, bytes, *address, DecoderOptions::NONE))
}

fn refers_to(instruction: &Instruction, places: &[u64]) -> bool {
    instruction.is_ip_rel_memory_operand() && places.contains(&instruction.ip_rel_memory_address())
}

/// The addresses in the linkage tables at which a call goes on through one of the `slots`.
fn stubs(tables: &[(u64, &[u8])], slots: &[u64]) -> Vec<u64> {
    let (mut stubs, mut run) = (Vec::new(), Vec::new());
    for instruction in decode(tables) {
        run.push(instruction.ip());
        if refers_to(&instruction, slots) {
            stubs.extend(&run);
        }
        // Linkers put `endbr64`, or the stub's number, before the jump.
        if instruction.mnemonic() == Mnemonic::Jmp {
            run.clear();
        }
    }
    stubs
}

/// What is known of the second argument, at one point in the code.
#[derive(Clone, Copy)]
struct Constant {
    value: u64,
    set_at: u64,
    age: usize,
}

fn calls(code: &[(u64, &[u8])], slots: &[u64], stubs: &[u64]) -> Option<Vec<u64>> {
    let (mut calls, mut targets, mut known) = (Vec::new(), Vec::new(), None::<Constant>);
    for instruction in decode(code) {
        let target = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64());
        let is_through_slot = refers_to(&instruction, slots);
        let is_branch = matches!(instruction.code(), Code::Call_rm64 | Code::Jmp_rm64);
        if refers_to(&instruction, stubs) || (is_through_slot && !is_branch) {
            return None;
        }
        if is_through_slot || target.is_some_and(|target| stubs.contains(&target)) {
            calls.push((known?, instruction.ip()));
        }
        targets.extend(target);
        known = match constant_set_by(&instruction) {
            Some(value) => Some(Constant { value, set_at: instruction.ip(), age: 0 }),
            None => known
                .filter(|known| known.age < MOST_INSTRUCTIONS && spares_argument(&instruction))
                .map(|known| Constant { age: known.age + 1, ..known }),
        };
    }
    // Code that jumps in after the constant was set brings flags of its own.
    let is_joined = |from: u64, to: u64| targets.iter().any(|target| (from + 1..=to).contains(target));
    calls.into_iter().map(|(flags, call)| (!is_joined(flags.set_at, call)).then_some(flags.value)).collect()
}

fn names_argument(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Register
        && matches!(instruction.op0_register(), Register::RSI | Register::ESI | Register::SI | Register::SIL)
}

fn constant_set_by(instruction: &Instruction) -> Option<u64> {
    let is_move = matches!(
        instruction.code(),
        Code::Mov_r32_imm32 | Code::Mov_rm32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32
    );
    (is_move && names_argument(instruction)).then(|| instruction.immediate(1))
}

/// Only instructions that are known to write no register but their first operand and the stack pointer.
fn spares_argument(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Test | Cmp | Push | Nop | Endbr64 | Leave | Vzeroupper => true,
        Ja | Jae | Jb | Jbe | Je | Jg | Jge | Jl | Jle | Jne | Jns | Js => true,
        Mov | Movzx | Movsx | Movsxd | Lea | Pop | Add | Sub | And | Or | Xor | Inc | Dec | Shl | Shr
        | Sar | Cmove | Cmovne | Movq | Movaps | Movups | Movdqa | Movdqu | Pxor | Xorps => {
            !names_argument(instruction)
        }
        _ => false,
    }
}
