//! `cargo xtask container`: builds tcc by the Containerfile that `init` writes, under buildah.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pgoforge::{Job, Scaffold};

use crate::{fresh, narrated, setup, target};

const RUNTIME: &str = "localhost/pgoforge-runtime";
const TOOLS: &str = "localhost/pgoforge-tools";
const RESULT: &str = "localhost/pgoforge-tcc";

const RECIPE: &str = r#"
[build]
bin = "bin/tcc"
install = "make install DESTDIR={prefix}"

[[train]]
run = "{bin} -B{tree}/lib/tcc -c {input} -o {out}/unit.o"
generate = { template = "c", lines = 20000 }

[[bench]]
run = "{bin} -B{tree}/lib/tcc -c {input} -o {out}/unit.o"
inputs = "held-out/*.c"

# An allocator would have to be downloaded.
[optimize]
allocator = "system"
"#;

/// Its images are kept in a folder of their own.
fn buildah(args: &[&str]) -> duct::Expression {
    let storage = target("container-images");
    let place = |name| storage.join(name).display().to_string();
    let front =
        ["--storage-driver", "vfs", "--root", &place("root"), "--runroot", &place("run")].map(String::from);
    duct::cmd("buildah", front.into_iter().chain(args.iter().map(|arg| arg.to_string())))
        .env("BUILDAH_ISOLATION", "chroot")
}

pub fn run() -> Result<()> {
    setup::debian(&["buildah", "debootstrap"])?;
    pgoforge::stop_on_signals()?;
    let context = fresh("container")?;
    let source = narrated(Job::builtin("tcc")).work_dir(target("examples-work/tcc")).source()?;
    duct::cmd!("cp", "-a", source.join("."), &context).run()?;
    std::fs::write(context.join("pgoforge.toml"), RECIPE)?;
    Job::new(&context).init(Scaffold::Containerfile)?;
    base_images()?;

    let build = |seed: u64| {
        std::fs::create_dir_all(context.join("held-out"))?;
        std::fs::write(context.join("held-out/input.c"), pgoforge::generate("c", 60_000, seed)?)?;
        let images = [format!("TOOLS={TOOLS}"), format!("RUNTIME={RUNTIME}")];
        let args = [
            "build",
            "--layers",
            "--pull-never",
            "--build-arg",
            &images[0],
            "--build-arg",
            &images[1],
            "-t",
            RESULT,
            ".",
        ];
        let done = buildah(&args).dir(&context).stderr_to_stdout().stdout_capture().unchecked().run()?;
        let log = String::from_utf8_lossy(&done.stdout).into_owned();
        println!("{log}");
        ensure!(done.status.success(), "the container build failed");
        Ok(log)
    };
    build(1)?;
    let again = build(3)?;
    ensure!(
        again.contains("start  benchmark") && !again.contains("start  build"),
        "a new benchmark input repeated a build"
    );

    let container = buildah(&["from", "--pull-never", RESULT]).read()?;
    let script = "echo 'int puts(const char *); int main(void) { return puts(\"compiled\") < 0; }' > /tmp/a.c \
                  && tcc /tmp/a.c -o /tmp/a && /tmp/a && ! command -v pgoforge && ! command -v gcc";
    let printed = buildah(&["run", "--user", "65534", &container, "sh", "-c", script]).read();
    buildah(&["rm", &container]).stdout_null().run()?;
    ensure!(printed? == "compiled");
    confined(&context)?;
    println!("The final image's compiler compiles a program, and a new benchmark input repeated no build.");
    Ok(())
}

/// A whole run with a read-only source, no terminal and a user who is not root.
fn confined(source: &Path) -> Result<()> {
    let container = buildah(&["from", "--pull-never", TOOLS]).read()?;
    let volume = format!("{}:/source:ro", source.display());
    let line = [
        "run",
        "--user",
        "65534",
        "-v",
        &volume,
        &container,
        "pgoforge",
        "run",
        "/source",
        "--work-dir",
        "/tmp/work",
    ];
    let ran = buildah(&line).stdin_null().run();
    buildah(&["rm", &container]).stdout_null().run()?;
    Ok(ran.map(drop)?)
}

/// Debian from this machine's own repository, so that no image has to be pulled. The tools do not run as root.
fn base_images() -> Result<()> {
    let root = |name: &str, packages: &str| {
        let folder = target(&format!("container-{name}"));
        if !folder.join("complete").exists() {
            let listed =
                duct::cmd!("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian")
                    .read()?;
            let (suite, mirror) = listed
                .lines()
                .next()
                .and_then(|line| line.split_once(' '))
                .context("apt knows no Debian repository")?;
            fresh(&format!("container-{name}"))?;
            duct::cmd!(
                "debootstrap",
                "--variant=minbase",
                format!("--include={packages}"),
                suite,
                &folder,
                mirror
            )
            .stdout_null()
            .run()?;
            duct::cmd!(
                "sh",
                "-c",
                "rm -rf var/cache/apt var/lib/apt/lists usr/share/doc usr/share/locale; touch complete"
            )
            .dir(&folder)
            .run()?;
        }
        anyhow::Ok(folder)
    };
    duct::cmd!("cargo", "build", "--quiet", "--bin", "pgoforge").dir(crate::root()).run()?;
    import(RUNTIME, "0", &[(root("runtime", "libc6-dev")?, "/")])?;
    import(
        TOOLS,
        "65534",
        &[(root("tools", "gcc,libc6-dev,make")?, "/"), (target("debug/pgoforge"), "/usr/bin/pgoforge")],
    )
}

fn import(image: &str, user: &str, parts: &[(PathBuf, &str)]) -> Result<()> {
    let container = buildah(&["from", "scratch"]).read()?;
    let text = |path: &Path| path.display().to_string();
    parts.iter().try_for_each(|(from, to)| {
        buildah(&["copy", "--quiet", &container, &text(from), to]).run().map(drop)
    })?;
    buildah(&["config", "--user", user, "--env", "PATH=/usr/local/bin:/usr/bin:/bin", &container]).run()?;
    buildah(&["commit", "--quiet", "--rm", "--timestamp", "0", &container, image]).stdout_null().run()?;
    Ok(())
}
