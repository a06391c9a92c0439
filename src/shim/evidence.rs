//! Lists the functions to which one compiler process applied counts.
//!
//! Each line of a list is a function's fingerprint, as `profile::Counts` spells it. Every process
//! writes a file of its own, because the output of parallel compilers would interleave.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, str};

use super::orders::Orders;
use super::unique_name;

/// How the lines of `-pgo-view-raw-counts=text` begin.
const RAW_COUNTS: [&str; 5] =
    ["Dump Function ", "pgo-view-raw-counts: ", "  Number of ", "  BB: ", "  Edge "];
/// rustc's messages to Cargo come from another thread, and can land inside one of those lines.
const RUSTC_MESSAGE: &str = "{\"$message_type\"";

pub fn from_llvm(orders: &Orders, compiler: &mut Command) -> io::Result<ExitStatus> {
    let Some(folder) = &orders.evidence else { return compiler.status() };
    let mut child = compiler.stderr(Stdio::piped()).spawn()?;
    let mut applied = String::new();
    for line in BufReader::new(Unhurried(child.stderr.take().expect("piped"))).split(b'\n') {
        let mut line = line?;
        line.push(b'\n');
        let text = str::from_utf8(&line).unwrap_or_default();
        let passed_on = if RAW_COUNTS.iter().any(|start| text.starts_with(start)) {
            applied.extend(llvm_fingerprint(text).map(|function| function + "\n"));
            text.find(RUSTC_MESSAGE).map_or(&[][..], |start| &line[start..])
        } else {
            &line
        };
        io::stderr().write_all(passed_on)?;
    }
    fs::write(folder.join(unique_name()), applied)?;
    child.wait()
}

/// Reads `Dump Function NAME Hash: NUMBER`.
pub fn llvm_fingerprint(line: &str) -> Option<String> {
    let (name, hash) = line.strip_prefix(RAW_COUNTS[0])?.rsplit_once(" Hash: ")?;
    Some(format!("{name} {}", hash.trim()))
}

/// LLVM writes a few bytes at a time. Waking this process for each would slow the compiler down.
struct Unhurried<R>(R);

impl<R: Read> Read for Unhurried<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if count < buffer.len() {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Ok(count)
    }
}

/// gcc's dump of its profile pass gives, for each function, the counters that it read.
pub fn from_gcc(orders: &Orders, compiler: &mut Command) -> io::Result<ExitStatus> {
    let Some(folder) = &orders.evidence else { return compiler.status() };
    // A named dump file is overwritten for each source of one call; standard output is not.
    let mut child = compiler.arg("-fdump-ipa-profile=stdout").stdout(Stdio::piped()).spawn()?;
    let (mut applied, mut counters) = (String::new(), Vec::new());
    for line in BufReader::new(child.stdout.take().expect("piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if line.starts_with("Read edge from ") {
            counters.extend(line.rsplit_once("count:").and_then(|(_, count)| count.parse::<u64>().ok()));
        } else if line.ends_with(" edge counts read") {
            let _ = writeln!(applied, "{}", gcc_fingerprint(&counters));
            counters.clear();
        }
    }
    fs::write(folder.join(unique_name()), applied)?;
    child.wait()
}

/// gcc's profiles hold no names, so a function is known by its counters.
pub fn gcc_fingerprint(counters: &[u64]) -> String {
    let squares = counters.iter().fold(0u64, |sum, count| sum.wrapping_add(count.wrapping_mul(*count)));
    format!("{} {} {squares}", counters.len(), counters.iter().sum::<u64>())
}
