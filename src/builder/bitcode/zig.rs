//! Zig: the arguments of one `zig build-exe`.

use std::path::{Path, PathBuf};

use super::zig_link::Link;
use super::{Language, Linkage, main_file, program_name};
use crate::builder::BuildFolder;
use crate::error::{Result, failed, usage};
use crate::process::{Cmd, Log};
use crate::recipe::{Recipe, System};
use crate::store::files;
use crate::toolchain::Package;

pub struct Zig {
    program: String,
    args: Vec<String>,
    link: Link,
}

fn with_caches(compiler: Cmd, folder: &Path) -> Cmd {
    compiler.hidden_env([
        ("ZIG_LOCAL_CACHE_DIR", folder.join("cache")),
        ("ZIG_GLOBAL_CACHE_DIR", folder.join("cache")),
    ])
}

impl Zig {
    fn has(&self, start: &str) -> bool {
        self.args.iter().any(|arg| arg.starts_with(start))
    }

    /// Zig's default is the build machine's own processor, which a shipped binary must not need.
    fn build(&self, compiler: Cmd, folder: BuildFolder<'_>) -> Cmd {
        let defaults = [("-O", "-OReleaseFast"), ("-mcpu", "-mcpu=baseline")]
            .into_iter()
            .filter(|(start, _)| !self.has(start));
        with_caches(compiler, &folder.root())
            .arg("build-exe")
            .args(defaults.map(|(_, flag)| flag))
            .args(&self.args)
    }
}

impl Language for Zig {
    const SYSTEM: System = System::Zig;

    fn open(recipe: &Recipe, root: &Path) -> Result<Self> {
        let build = &recipe.build;
        let names_root = build.args.iter().any(|arg| arg.starts_with("-M") || arg.ends_with(".zig"));
        if !names_root && build.main.is_none() && root.join("build.zig").exists() {
            return Err(usage!(
                "pgoforge does not run build.zig; it needs the `zig build-exe` command that build.zig would run\n\
                 Run `zig build -Doptimize=ReleaseFast --verbose`, and copy what follows `build-exe` into the recipe, without \
                 --name, --listen and the cache and lib folders:\n  [build]\n  bin = \"app\"\n  \
                 args = [\"--dep\", \"other\", \"-Mroot=src/main.zig\", \"-Mother=src/other.zig\"]\n\
                 For a program of one module, `main = \"src/main.zig\"` is enough."
            ));
        }
        let link =
            Link::of(&build.args).map_err(|error| recipe.origin.at("build.args").error(error.to_string()))?;
        let target = build.args.iter().skip_while(|arg| *arg != "-target").nth(1);
        if target.is_some_and(|target| {
            !target.starts_with("native") && *target != format!("{}-linux-gnu", std::env::consts::ARCH)
                || target.contains("musl")
        }) {
            return Err(recipe
                .origin
                .at("build.args")
                .error("the result is linked with this machine's glibc, so `-target` must be its own"));
        }
        let main = if names_root { None } else { main_file(recipe, root, "zig")? };
        if main.is_none() && !names_root {
            return Err(usage!("name the program's main file with `build.main`"));
        }
        let args = build.args.iter().cloned().chain(main.iter().map(files::text_of)).collect();
        Ok(Self { program: program_name(build, main.as_deref()), args, link })
    }

    fn program(&self) -> &str {
        &self.program
    }

    fn default_compiler() -> (PathBuf, Package) {
        (which::which("zig").unwrap_or_else(|_| Package::zig_path()), Package::Zig)
    }

    fn versions(compiler: &Cmd) -> Result<Option<(String, u32)>> {
        let clang = compiler.clone().args(["clang", "--version"]).read()?;
        let major = clang
            .split_once("clang version ")
            .and_then(|(_, version)| version.split('.').next()?.parse().ok());
        Ok(Some(compiler.clone().arg("version").read()?.trim().to_string()).zip(major))
    }

    fn release(&self, compiler: Cmd, folder: BuildFolder<'_>, output: &Path) -> Cmd {
        self.build(compiler, folder).path_arg("-femit-bin=", output)
    }

    fn emit(&self, compiler: Cmd, folder: BuildFolder<'_>, module: &Path, log: &Log) -> Result<Linkage> {
        let Link { has_libc, pie, .. } = self.link;
        self.build(compiler.clone(), folder)
            .args(["-fno-emit-bin", "-fllvm"])
            .path_arg("-femit-llvm-bc=", module)
            .logged(log)?;

        // Zig's own runtime has its 128-bit arithmetic and its floating-point functions.
        let env = compiler.clone().arg("env").read()?;
        let lib = env.lines().find(|line| line.contains("lib_dir")).and_then(|line| line.rsplit('"').nth(1));
        let source =
            Path::new(lib.ok_or_else(|| failed!("`zig env` names no lib_dir"))?).join("compiler_rt.zig");
        let runtime = module.with_file_name("compiler_rt.o");
        let object = with_caches(compiler, &folder.root()).args([
            "build-obj",
            "-OReleaseFast",
            "-mcpu=baseline",
            "-fPIC",
            "-fno-builtin",
        ]);
        object
            .args(["-ffunction-sections", "-fstrip"])
            .args(has_libc.then_some("-lc"))
            .arg(source)
            .path_arg("-femit-bin=", &runtime)
            .logged(log)?;
        // Its plain `memcpy` would win over libc's.
        let only_its_own =
            ["--wildcard", "-Lmem*", "-Lbcmp", "-Lstr*", "-L__mem*", "-L__str*", "-L__stack_chk*"];
        if has_libc {
            Cmd::new("objcopy").args(only_its_own).arg(&runtime).logged(log)?;
        }
        files::remove(&folder.path("cache"))?;

        let mut words = self.link.words.clone();
        words.extend([files::text_of(runtime), if has_libc { "-lm" } else { "-static" }.into()]);
        Ok(Linkage { words, pie, freestanding: !has_libc })
    }

    fn probe(compiler: Cmd, folder: &Path) -> Result<Cmd> {
        files::write(&folder.join("probe.zig"), "export fn probe() void {}\n")?;
        Ok(with_caches(compiler, folder).args([
            "build-obj",
            "probe.zig",
            "-OReleaseFast",
            "-fno-emit-bin",
            "-femit-llvm-ir",
            "-femit-llvm-bc",
        ]))
    }
}
