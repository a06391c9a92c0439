//! `cargo xtask overhead`: pgoforge's own time and memory, at the usual size and at ten times that.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use pgoforge::Job;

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
const RECIPE: &str = "[[train]]\nrun = '{bin} {input}'\ninputs = '../inputs/*'\n[[bench]]\nrun = '{bin}'\n\
                      [optimize]\nallocator = 'system'\nbolt = 'off'\nfunction-order = 'off'\nfold-code = 'off'\ncompiler = 'clang'\n\
                      [measure]\ntime = '200ms'\n[gate]\nmax-slowdown = '1000%'\n";

/// Runs the optimized command line, and prints its wall time, its own processor time and its own peak memory.
fn command(label: &str, folder: &Path, line: &str) -> Result<()> {
    let began = Instant::now();
    let run = duct::cmd(target("release/pgoforge"), line.split(' '))
        .dir(folder)
        .stdout_null()
        .stderr_null()
        .start()?;
    let status = PathBuf::from(format!("/proc/{}", run.pids()[0]));
    let (mut peak, mut ticks) = (String::new(), 0u32);
    while run.try_wait()?.is_none() {
        let text = fs::read_to_string(status.join("status")).unwrap_or_default();
        peak = text.lines().find_map(|line| Some(line.strip_prefix("VmHWM:")?.trim().into())).unwrap_or(peak);
        let stat = fs::read_to_string(status.join("stat")).unwrap_or_default();
        ticks = ticks.max(stat.split(' ').skip(13).take(2).flat_map(str::parse::<u32>).sum());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    println!(
        "| {label} | {:.2} s | {:.2} s | {peak} |",
        began.elapsed().as_secs_f64(),
        f64::from(ticks) / 100.0
    );
    Ok(())
}

fn project(name: &str, inputs: usize) -> Result<PathBuf> {
    let root = fresh(&format!("overhead/{name}"))?;
    fs::create_dir(root.join("inputs"))?;
    (0..inputs).try_for_each(|index| fs::write(root.join(format!("inputs/{index}")), index.to_string()))?;
    fs::create_dir(root.join("source"))?;
    for (name, text) in [("main.c", PROGRAM), ("Makefile", MAKEFILE), ("pgoforge.toml", RECIPE)] {
        fs::write(root.join("source").join(name), text)?;
    }
    Ok(root.join("source"))
}

fn run_and_rerun(label: &str, source: &Path) -> Result<()> {
    command(&format!("`run`, {label}"), source, "run")?;
    // A file's times are trusted only once it is two seconds old, so the first rerun reads them all again.
    Job::new(source).run()?;
    command("an unchanged rerun", source, "run")
}

pub fn run() -> Result<()> {
    setup::for_tests()?;
    duct::cmd!("cargo", "build", "--quiet", "--release", "--bin", "pgoforge").dir(crate::root()).run()?;
    println!("| Command | Wall | Own processor time | Own peak memory |\n| --- | --- | --- | --- |");
    for scale in [1, 10] {
        run_and_rerun(&format!("{} training inputs", 1000 * scale), &project("inputs", 1000 * scale)?)?;

        let source = project("tree", 1)?;
        for index in 0..10_000 * scale {
            let folder = source.join(format!("parts/{}", index / 100));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("{index}.h")), format!("int part{index}(void);\n").repeat(50))?;
        }
        run_and_rerun(&format!("{} source files", 10_000 * scale), &source)?;

        let source = project("install", 1)?;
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
        run_and_rerun(&format!("a {} MiB install tree", 100 * scale), &source)?;
        command("`package`", &source, "package")?;

        history(1000 * scale)?;
    }
    for template in ["c", "cpp", "zig", "crystal", "bend"] {
        command(
            &format!("`generate {template} --lines 256k`"),
            &target("overhead"),
            &format!("generate {template} --lines 256k"),
        )?;
    }
    added_time()
}

/// A real entry, copied under many names.
fn history(count: usize) -> Result<()> {
    let source = project("history", 1)?;
    Job::new(&source).set(format!("history.path={}", source.join("history").display())).run()?;
    let entries = source.join("history/entries");
    let real = fs::read_dir(&entries)?.next().context("a run keeps an entry")??.path();
    (1..count).try_for_each(|index| fs::copy(&real, entries.join(format!("{index:020}.json"))).map(drop))?;
    command(&format!("`history list`, {count} releases"), &source, "history list --set history.path=history")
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
