//! `cargo xtask examples`: the manual's worked examples, on their real subjects.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pgoforge::{Builds, Job, Record, Scaffold};

use crate::{equip, fresh, gated, narrated, setup, target};

type Example = fn(&Path) -> Result<()>;

const EXAMPLES: [(&str, Example); 9] = [
    ("study", study),
    ("sweep-tcc", sweep_tcc),
    ("sweep-clang", sweep_clang),
    ("sweep-bend", sweep_bend),
    ("sweep-crystal-array", sweep_crystal_array),
    ("zig-releases", zig_releases),
    ("rebuild-tcc", |folder| rebuild("tcc", folder)),
    ("rebuild-bend", |folder| rebuild("bend", folder)),
    ("workflow", workflow),
];

pub fn run(names: &[String]) -> Result<()> {
    setup::for_tests()?;
    pgoforge::stop_on_signals()?;
    crate::choose(&EXAMPLES, |example| example.0, names)?.iter().try_for_each(|(name, example)| {
        println!("## {name}\n");
        example(&fresh(&format!("examples/{name}"))?)
    })
}

/// Each subject's builds are kept from one example to the next.
fn job(recipe: &str, out: &Path) -> Job {
    narrated(Job::builtin(recipe)).work_dir(target("examples-work").join(recipe)).out(out)
}

fn show(record: Record) -> Record {
    println!("{}", record.summary());
    record
}

fn study(folder: &Path) -> Result<()> {
    ensure!(show(job("tcc", folder).study()?).study.is_some());
    Ok(())
}

fn sweep(job: Job, program: impl AsRef<Path>) -> Result<Record> {
    Ok(show(job.scale(&[program])?))
}

fn sweep_tcc(folder: &Path) -> Result<()> {
    setup::debian(&["tcc"])?;
    sweep(job("sweep-tcc", folder), "tcc").map(drop)
}

fn sweep_clang(folder: &Path) -> Result<()> {
    sweep(job("sweep-clang", folder), format!("clang++-{}", setup::DEBIAN_LLVM)).map(drop)
}

fn sweep_bend(folder: &Path) -> Result<()> {
    let bend = job("bend", folder);
    let record = sweep(bend.clone().workload("large-check").set("scale.time=30s"), bend.generic()?)?;
    ensure!(
        record.sweeps[0].time.is_some_and(|growth| growth.superlinear_from.is_some()),
        "it was not found superlinear"
    );
    Ok(())
}

fn sweep_crystal_array(folder: &Path) -> Result<()> {
    let record = sweep(job("sweep-crystal-array", folder), "crystal")?;
    ensure!(record.sweeps[1].culprit.is_some(), "no phase was named");
    Ok(())
}

fn zig_releases(folder: &Path) -> Result<()> {
    let fetch = |version: &str| {
        let wheel = Job::default()
            .work_dir(target("examples-work/zig"))
            .set(format!("source.pypi=ziglang=={version}"))
            .source()?;
        std::os::unix::fs::symlink(wheel.join("ziglang"), folder.join(version))?;
        anyhow::Ok(folder.join(version).join("zig"))
    };
    let zigs = ["0.8.0", "0.8.1", "0.9.0", "0.9.1"].map(fetch).into_iter().collect::<Result<Vec<_>>>()?;
    let job = job("zig-float-sum", folder);
    ensure!(!show(gated(job.check(&zigs[1..2]))?).passed(), "0.8.1 was not flagged");
    show(job.check(&zigs[3..])?);
    ensure!(show(job.workload("float-sum (fast)").bisect(&Builds::Binaries(zigs))?).first_fast.is_some());
    Ok(())
}

/// Two rebuilds from one bundle, in folders of different names, against one build with LTO and no profile.
fn rebuild(recipe: &str, folder: &Path) -> Result<()> {
    let trained = job(recipe, &folder.join("trained"));
    equip(&trained)?;
    show(trained.run()?);
    let again = |name: &str| {
        let job = narrated(Job::builtin(recipe)).work_dir(folder.join(name));
        job.source()?;
        let record = job.clone().profile_from(folder.join("trained")).run()?;
        let is_building = |name: &str| {
            ["build optimized", "measure what", "link with"].iter().any(|start| name.starts_with(start))
        };
        let seconds: f64 =
            record.stages.iter().filter(|stage| is_building(&stage.name)).map(|stage| stage.seconds).sum();
        anyhow::Ok((job.package()?.archives[0].sha256.clone(), seconds))
    };
    let (first, second) = (again("a")?, again("a-folder-with-a-longer-name")?);
    ensure!(first.0 == second.0, "the archives differ");
    let plain = plain_lto(&trained.source()?, folder)?;
    println!("Both archives have SHA-256 {}.", first.0);
    println!("The rebuilds took {:.1} and {:.1} s, and a plain LTO build {plain:.1} s.", first.1, second.1);
    Ok(())
}

fn plain_lto(source: &Path, folder: &Path) -> Result<f64> {
    let copy = folder.join("plain");
    duct::cmd!("cp", "-a", source, &copy).run()?;
    let major = setup::DEBIAN_LLVM;
    let script = match copy.join("Cargo.toml").exists() {
        true => {
            "CARGO_PROFILE_RELEASE_LTO=fat CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1 cargo build --release".into()
        }
        false => format!(
            "./configure --cc=clang-{major} --ar=llvm-ar-{major} --extra-cflags='-O2 -flto' --extra-ldflags='-flto -fuse-ld=lld' \
             && make -j$(nproc) && make install DESTDIR=$PWD/installed"
        ),
    };
    let began = Instant::now();
    duct::cmd!("sh", "-c", script).dir(&copy).stderr_to_stdout().stdout_capture().run()?;
    Ok(began.elapsed().as_secs_f64())
}

fn workflow(folder: &Path) -> Result<()> {
    let tools: PathBuf = target("tools/actionlint");
    if !tools.exists() {
        let create = duct::cmd!(
            "micromamba",
            "create",
            "-q",
            "-y",
            "-p",
            &tools,
            "-c",
            "conda-forge",
            "actionlint",
            "shellcheck"
        );
        create.run().context("this needs micromamba")?;
    }
    let file = Job::new(folder).init(Scaffold::Workflow)?;
    duct::cmd!(tools.join("bin/actionlint"), "-shellcheck", tools.join("bin/shellcheck"), &file).run()?;
    println!("actionlint accepts the workflow.");
    Ok(())
}
