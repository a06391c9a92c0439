//! Generating a Rust program's machine code again, with its small copies made narrower.
//!
//! Rust builds a value field by field and then moves it whole. LLVM makes that move from wide or
//! overlapping loads, and a processor cannot serve such a load from the narrower stores still in
//! flight: it stalls until they land. Interpreters that pass enums around spend a third of their
//! time so. Loads no wider than those stores do not stall, but there are more of them, so which
//! width is best is found by racing.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use super::kind::{Choice, Effect, Factor, FinalBuild, Offer, Program, Unfit};
use crate::builder::Project;
use crate::error::{At, Result, failed};
use crate::process::{Log, Need};
use crate::recipe::{Optimize, Recipe, System};
use crate::store::{Key, files};
use crate::toolchain::elf::{Binary, Detail};
use crate::toolchain::llvm::{self, Tool};
use crate::toolchain::{Missing, Package, Profiler};

/// Longer copies are seldom read back at once, and cost too many instructions to split.
const LONGEST: u64 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Width {
    /// At most eight bytes at a time, and none twice.
    Words,
    /// As `Words`, and a short value's first word, where an enum has its tag, in smaller pieces.
    Tags,
}

impl std::fmt::Display for Width {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "narrow-copies ({})", self.value())
    }
}

pub(super) fn offer(optimize: &Optimize) -> Offer {
    let value = optimize.narrow_copies.to_string();
    Offer::among(("narrow-copies", "off"), "narrow copies", [Width::Words, Width::Tags], &value)
}

impl Factor for Width {
    fn value(&self) -> String {
        if *self == Self::Words { "words" } else { "tags" }.into()
    }

    fn concerns(&self, _: &Recipe, project: &Project, _: Option<&Path>) -> bool {
        project.system == System::Cargo
    }

    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        if program.link.bitcode(build.store).is_none() {
            Unfit::unless(false, "it is for Rust programs under fat LTO")
        } else if program.binary.detail == Detail::Debug {
            Unfit::unless(false, "it would lose the program's debug information")
        } else {
            Ok(CodeGenerator::beside(build.profiler)?.err().map(|missing| Unfit::Cannot(missing.to_string())))
        }
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let generator = CodeGenerator::beside(build.profiler)?.map_err(Missing::into_error)?;
        for program in programs {
            let key = Key::new("copies").with(&program.link.state).with(&generator).with(self);
            let step = build.store.quiet_step(key, |folder| {
                let bitcode =
                    program.link.bitcode(build.store).ok_or_else(|| failed!("rustc left no bitcode"))?;
                let (_share, log) = (Need::Core.wait(), build.store.log(&self.to_string())?);
                generator.narrow(&bitcode, *self, &program.binary, &folder.join("narrow.o"), &log)
            })?;
            effect.edit_each(std::slice::from_ref(program), |edit| {
                edit.object = Some(step.folder.join("narrow.o"))
            });
        }
        Ok(())
    }
}

/// `opt` and `llc`, from the LLVM that wrote the bitcode.
#[derive(Clone, Debug, Serialize)]
struct CodeGenerator {
    opt: Tool,
    llc: Tool,
}

impl CodeGenerator {
    fn beside(profiler: &Profiler) -> Result<Result<Self, Missing>> {
        let Profiler::Llvm(sibling) = profiler else { return Err(failed!("it needs LLVM")) };
        let find = |name| llvm::find(name, sibling.major, &[sibling.home()], Package::Llvm(sibling.major));
        Ok(match (find("opt")?, find("llc")?) {
            (Ok(opt), Ok(llc)) => Ok(Self { opt, llc }),
            (Err(missing), _) | (_, Err(missing)) => Err(missing),
        })
    }

    /// Compiles `bitcode`, which has been through LTO, to an `object` that fits `shipped`.
    fn narrow(&self, bitcode: &Path, width: Width, shipped: &Binary, object: &Path, log: &Log) -> Result<()> {
        let (before, after) = (object.with_extension("wide.ll"), object.with_extension("narrow.ll"));
        self.opt
            .cmd()
            .args(["-S", "-strip-debug", "-disable-verify"])
            .arg(bitcode)
            .arg("-o")
            .arg(&before)
            .logged(log)?;
        let mut output = BufWriter::new(File::create(&after).at("create", &after)?);
        for (number, line) in BufReader::new(File::open(&before).at("read", &before)?).lines().enumerate() {
            let line = line.at("read", &before)?;
            writeln!(output, "{}", split(&line, number, width).unwrap_or(line)).at("write", &after)?;
        }
        output.flush().at("write", &after)?;
        // These are the settings that rustc gives its own code generator.
        let llc = self.llc.cmd().args([
            "-O3",
            "-filetype=obj",
            "-function-sections",
            "-data-sections",
            "-trap-unreachable",
        ]);
        let model = if shipped.pie { "-relocation-model=pic" } else { "-relocation-model=static" };
        llc.arg(model).arg(&after).arg("-o").arg(object).logged(log)?;
        [before, after].iter().try_for_each(|text| files::remove(text))
    }
}

/// The loads and stores that do what this line does, if it is a short `memcpy`. They are volatile
/// only so that the code generator does not join them again.
fn split(line: &str, number: usize, width: Width) -> Option<String> {
    static COPY: LazyLock<Regex> = LazyLock::new(|| {
        let pointer = r#"ptr ((?:[a-z_]+(?:\(\d+\)| \d+)? )*)(%[\w.$-]+|%"[^"]*")"#;
        Regex::new(&format!(
            r"^\s+(?:tail )?call void @llvm\.memcpy\.p0\.p0\.i64\({pointer}, {pointer}, i64 (\d+), i1 false\)"
        ))
        .expect("valid")
    });
    let found = COPY.captures(Some(line).filter(|line| line.contains("@llvm.memcpy"))?)?;
    let length = found[5].parse().ok().filter(|length| (1..=LONGEST).contains(length))?;
    let is_aligned =
        [&found[1], &found[3]].iter().any(|facts| facts.contains("align 8") || facts.contains("align 16"));
    let (to, from) = (&found[2], &found[4]);
    let (mut text, mut offset) = (String::new(), 0);
    for bytes in pieces(length, is_aligned, width) {
        let (name, bits) = (format!("%pgoforge.{number}.{offset}"), bytes * 8);
        let _ = writeln!(text, "  {name}.from = getelementptr i8, ptr {from}, i64 {offset}");
        let _ = writeln!(text, "  {name}.to = getelementptr i8, ptr {to}, i64 {offset}");
        let _ = writeln!(text, "  {name} = load volatile i{bits}, ptr {name}.from, align 1");
        let _ = writeln!(text, "  store volatile i{bits} {name}, ptr {name}.to, align 1");
        offset += bytes;
    }
    Some(text)
}

/// A copy that starts off a word's boundary is most often the rest of a value after its tag, and
/// so ends on one.
fn pieces(length: u64, is_aligned: bool, width: Width) -> Vec<u64> {
    let mut words = vec![8; (length / 8) as usize];
    let odd = [1, 2, 4].into_iter().filter(|bytes| length & bytes != 0);
    if !is_aligned {
        return odd.chain(words).collect();
    }
    if width == Width::Tags && (16..=32).contains(&length) {
        words.splice(..1, [1, 1, 2, 4]);
    }
    words.into_iter().chain(odd.rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_cover_every_byte_once() {
        for length in 1..=LONGEST {
            for (is_aligned, width) in [(true, Width::Words), (true, Width::Tags), (false, Width::Tags)] {
                assert_eq!(pieces(length, is_aligned, width).iter().sum::<u64>(), length);
            }
        }
    }

    #[test]
    fn only_short_plain_copies_between_named_pointers_are_split() {
        let copy = |from: &str, rest: &str| {
            let line = format!(
                "  call void @llvm.memcpy.p0.p0.i64(ptr noundef align 1 dereferenceable(3) %a.b, ptr {from}, {rest}), !noalias !1"
            );
            split(&line, 7, Width::Words)
        };
        let text = copy("%\"x, y\"", "i64 3, i1 false").unwrap();
        assert!(text.contains("%pgoforge.7.1.from = getelementptr i8, ptr %\"x, y\", i64 1"), "{text}");
        assert!(text.contains("store volatile i16 %pgoforge.7.1, ptr %pgoforge.7.1.to"), "{text}");
        for (from, rest) in [
            ("@global", "i64 3, i1 false"),
            ("%1", "i64 3, i1 true"),
            ("%1", "i64 %n, i1 false"),
            ("%1", "i64 49, i1 false"),
        ] {
            assert_eq!(copy(from, rest), None);
        }
    }
}
