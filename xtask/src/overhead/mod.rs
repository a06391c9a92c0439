//! `cargo xtask overhead`: pgoforge's own time and memory through each interface, at the usual size
//! and at ten times that.

mod calls;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use calls::call;

use crate::{fresh, setup, target};

const PROGRAM: &str = "#include <stdio.h>
int main(int argc, char **argv) {
    unsigned long sum = 0;
    FILE *input = argc > 1 ? fopen(argv[1], \"r\") : NULL;
    for (int byte; input && (byte = getc(input)) != EOF;) sum = sum * 31 + byte;
    printf(\"%lu\\n\", sum);
}
";
const MAKEFILE: &str = "app: main.c\n\t$(CC) -O2 main.c -o app\n\
                        install: app\n\tmkdir -p $(P)/bin; cp app $(P)/bin; cp -r $(PAYLOAD) $(P)/share\n";
const RECIPE: &str = "[[train]]\nname = 'all'\nrun = '{bin} {input}'\ninputs = '../inputs/*'\n[[bench]]\nrun = '{bin}'\n\
                      [optimize]\nallocator = 'system'\nbolt = 'off'\nfunction-order = 'off'\nfold-code = 'off'\ncompiler = 'clang'\n\
                      [study.factors]\npgo = [false, true]\n[measure]\ntime = '200ms'\n[gate]\nmax-slowdown = '1000%'\n";

const MODES: &str = "[[bench]]\nrun = '{bin} {input} {mode}'\ninputs = '../inputs/*'\nmodes = { a = 'a', b = 'b' }\n\
                     [[gate.modes]]\nmode = 'a'\nnot-slower-than = 'b'\nmargin = '1000%'\n[measure]\ntime = '200ms'\n";
const SWEEP: &str =
    "[[bench]]\nrun = '{bin} {input}'\ngenerate = { template = 'c' }\n[measure]\ntime = '200ms'\n";

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    CommandLine,
    /// In an optimized program.
    Library,
    /// The library as `cargo xtask` builds it, in the `dev` profile.
    Xtask,
}

const INTERFACES: [Interface; 3] = [Interface::CommandLine, Interface::Library, Interface::Xtask];

#[derive(Default)]
struct Cost {
    wall: f64,
    /// Its own, without that of the programs which it starts.
    processor: f64,
    /// Its own peak, in KiB.
    memory: u32,
}

/// Each row's label, and its cost in each pass so far.
struct Table {
    rows: Vec<(String, Vec<Cost>)>,
    interface: Interface,
}

impl Table {
    fn time(&mut self, size: &str, folder: &Path, commands: &[&str]) -> Result<()> {
        commands.iter().try_for_each(|command| self.enter(format!("{size} | `{command}`"), folder, command))
    }

    fn enter(&mut self, label: String, folder: &Path, command: &str) -> Result<()> {
        let cost = measure(self.interface, folder, command).with_context(|| label.clone())?;
        match self.rows.iter_mut().find(|(known, _)| *known == label) {
            Some((_, costs)) => costs.push(cost),
            None => self.rows.push((label, vec![cost])),
        }
        Ok(())
    }

    fn run_and_rerun(&mut self, size: &str, source: &Path) -> Result<()> {
        self.time(size, source, &["run"])?;
        // A file's times are trusted only once it is two seconds old, so the first rerun reads them all again.
        measure(Interface::CommandLine, source, "run")?;
        self.enter(format!("{size} | an unchanged rerun"), source, "run")
    }
}

fn measure(interface: Interface, folder: &Path, command: &str) -> Result<Cost> {
    let began = Instant::now();
    let expression = match interface {
        Interface::CommandLine => duct::cmd(target("release/pgoforge"), calls::words(command)?),
        Interface::Library => duct::cmd!(target("release/xtask"), "call", command),
        Interface::Xtask => duct::cmd!(std::env::current_exe()?, "call", command),
    };
    let run = expression.dir(folder).stdout_null().stderr_path(target("overhead/last.log")).start()?;
    let (status, mut cost) = (PathBuf::from(format!("/proc/{}", run.pids()[0])), Cost::default());
    while run.try_wait().context("see target/overhead/last.log")?.is_none() {
        let text = fs::read_to_string(status.join("status")).unwrap_or_default();
        let peak = |line: &str| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok();
        cost.memory = text.lines().find_map(peak).unwrap_or(cost.memory);
        cost.processor = cost.processor.max(crate::processor_time(&status));
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(Cost { wall: began.elapsed().as_secs_f64(), ..cost })
}

fn project(name: &str, inputs: usize) -> Result<PathBuf> {
    let root = fresh(&format!("overhead/{name}"))?;
    fs::create_dir(root.join("inputs"))?;
    (0..inputs).try_for_each(|index| fs::write(root.join(format!("inputs/{index}")), index.to_string()))?;
    fs::create_dir(root.join("source"))?;
    let recipes = [("pgoforge.toml", RECIPE), ("modes.toml", MODES)];
    for (name, text) in [("main.c", PROGRAM), ("Makefile", MAKEFILE)].into_iter().chain(recipes) {
        fs::write(root.join("source").join(name), text)?;
    }
    Ok(root.join("source"))
}

pub fn run() -> Result<()> {
    setup::for_tests()?;
    duct::cmd!("cargo", "build", "--quiet", "--release", "--workspace").dir(crate::root()).run()?;
    let mut table = Table { rows: Vec::new(), interface: Interface::CommandLine };
    for interface in INTERFACES {
        table.interface = interface;
        for scale in [1, 10] {
            [inputs, tree, install, history].iter().try_for_each(|part| part(&mut table, scale))?;
        }
    }
    println!("| Usual size | Command | Command line | Library | xtask | Own processor time | Own memory |");
    println!("|{}", " --- |".repeat(7));
    for (label, costs) in &table.rows {
        let each = costs.chunks(2).map(|sizes| format!(" {:.2}, {:.2} s |", sizes[0].wall, sizes[1].wall));
        let memory = costs.iter().map(|cost| cost.memory).max().unwrap_or(0) / 1024;
        println!("| {label} |{} {:.2} s | {memory} MiB |", each.collect::<String>(), costs[1].processor);
    }
    for template in ["c", "cpp", "zig", "crystal", "bend"] {
        let began = Instant::now();
        duct::cmd!(target("release/pgoforge"), "generate", template, "--lines", "256k")
            .stdout_null()
            .run()?;
        println!("`generate {template} --lines 256k`: {:.2} s", began.elapsed().as_secs_f64());
    }
    added_time()
}

fn inputs(table: &mut Table, scale: usize) -> Result<()> {
    let (size, source) = ("1,000 inputs", project("inputs", 1000 * scale)?);
    let sizes = format!("[scale]\nsizes = [{}, {}, {}]\n", 1600 * scale, 6400 * scale, 25_600 * scale);
    fs::write(source.join("sweep.toml"), format!("{SWEEP}{sizes}"))?;
    table.time(size, &source, &["doctor", "run --dry-run"])?;
    table.run_and_rerun(size, &source)?;
    table.time(
        size,
        &source,
        &["package", "compare", "bisect", "check", "report", "profile show", "profile diff"],
    )?;
    table.time("25,600 lines", &source, &["scale"])?;
    table.time(size, &source, &["study", "clean", "instrument", "train", "merge", "optimize", "bench"])
}

fn tree(table: &mut Table, scale: usize) -> Result<()> {
    let (size, source) = ("10,000 source files", project("tree", 1)?);
    for index in 0..10_000 * scale {
        let folder = source.join(format!("parts/{}", index / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{index}.h")), format!("int part{index}(void);\n").repeat(50))?;
    }
    table.run_and_rerun(size, &source)?;
    table.time(size, &source, &["package", "profile diff", "clean"])
}

fn install(table: &mut Table, scale: usize) -> Result<()> {
    let (size, source) = ("100 MiB installed", project("install", 1)?);
    let payload = source.with_file_name("payload");
    fs::create_dir(&payload)?;
    let filler = fs::read(target("release/pgoforge"))?;
    (0..100 * scale).try_for_each(|index| {
        fs::write(payload.join(index.to_string()), &filler[index * 1000..][..1 << 20])
    })?;
    let install = format!(
        "[build]\nbin = 'bin/app'\ninstall = 'make install P={{prefix}} PAYLOAD={}'\n",
        payload.display()
    );
    fs::write(source.join("pgoforge.toml"), format!("{RECIPE}{install}"))?;
    table.run_and_rerun(size, &source)?;
    table.time(size, &source, &["package"])?;
    table.enter(format!("{size} | a rerun that keeps a history"), &source, "run --set")?;
    table.time(size, &source, &["history restore"])
}

/// A real entry, copied under many names.
fn history(table: &mut Table, scale: usize) -> Result<()> {
    let source = project("history", 1)?;
    measure(Interface::CommandLine, &source, "run --set")?;
    let entries = source.with_file_name("history").join("entries");
    let real = fs::read_dir(&entries)?.next().context("a run keeps an entry")??.path();
    (1..1000 * scale)
        .try_for_each(|index| fs::copy(&real, entries.join(format!("{index:020}.json"))).map(drop))?;
    table.time("1,000 releases", &source, &["history list", "history prune"])
}

/// What pgoforge adds around each timed process, on the clock and off it, against a bare loop.
fn added_time() -> Result<()> {
    let bare = Instant::now();
    (0..2000).try_for_each(|_| std::process::Command::new("/bin/true").status().map(drop))?;
    let bare = bare.elapsed().as_secs_f64() / 2000.0;
    let line = "compare /bin/true /bin/true --bench {bin} --json --set measure.precision=0% --set measure.time=3s --set gate.max-slowdown=50%";
    let json = duct::cmd(target("release/pgoforge"), line.split(' '))
        .dir(target("overhead"))
        .stderr_null()
        .read()?;
    let record = pgoforge::Record::read(&target("overhead/.pgoforge/dist")).with_context(|| json)?;
    let result =
        &record.benchmark.as_ref().context("a comparison has a benchmark")?.comparisons[0].workloads[0];
    let each = record.stages[0].seconds / (2 * result.pairs) as f64;
    println!(
        "\nA bare start of /bin/true takes {:.2} ms, a timed one {:.2} ms, and all the work for one {:.2} ms.",
        bare * 1e3,
        result.baseline.wall * 1e3,
        each * 1e3
    );
    Ok(())
}
