//! Cargo's configuration, wherever the project's own Cargo finds it.

use crate::fixture::*;

/// `cargo xtask test` installs it.
const OLDER_RUST: &str = "[toolchain]\nchannel = '1.95.0'\n";

/// Each file but the first is reached through `include`, and the paths in each start two folders above it.
fn with_included_settings() -> Project {
    let project = Project::empty().rust(
        r#"println!("{:?} {:?}", option_env!("WRAPPER"), [cfg!(near), cfg!(far), cfg!(by_cfg), cfg!(dropped)])"#,
    );
    let host = project.sh("rustc --print=host-tuple");
    project.write(
        ".cargo/config.toml",
        &format!(
            "include = ['first.toml', {{ path = 'absent.toml', optional = true }}, {{ path = 'more/second.toml' }}]\n\
             target.{host}.rustflags = ['--cfg=near']\n"
        ),
    );
    project.write(
        ".cargo/first.toml",
        "[build]\nrustc-wrapper = 'tools/loser'\nrustflags = ['--cfg=dropped']\n",
    );
    project.write(
        ".cargo/more/second.toml",
        "include = ['../../conf/third.toml']\nbuild.rustc-wrapper = './winner'\n",
    );
    project.write(
        "conf/third.toml",
        &format!("target.{host}.rustflags = ['--cfg=far']\n[target.'cfg(all(unix, far))']\nrustflags = ['--cfg=by_cfg']\nlinker = 'tools/gcc'\n"),
    );
    project.script(".cargo/winner", "WRAPPER=winner exec \"$@\"");
    project.script("tools/gcc", "exec gcc \"$@\" -Wl,--build-id=0xfeedbeef");
    project
}

fn is_built_as_cargo_builds_it(project: &Project) -> serde_json::Value {
    let own = project.sh("env -u RUSTUP_TOOLCHAIN cargo run --release --quiet");
    assert!(own.starts_with("Some(\"winner\") [true, true, true, false]"), "{own}");
    let record = project.run("--train {bin}").published();
    assert_eq!(project.sh("dist/bin/app"), own);
    assert!(project.sh("readelf -n dist/bin/app").contains("feedbeef"));
    record
}

#[test]
fn included_files_give_the_wrapper_linker_and_flags() {
    let project = with_included_settings();
    is_built_as_cargo_builds_it(&project);
    project.write(".cargo/absent.toml", "target.'cfg(unix)'.rustflags = ['--cfg=dropped']\n");
    project.run("--train {bin}").published();
    assert!(project.sh("dist/bin/app").contains("[true, true, true, true]"));
}

#[test]
fn an_included_file_gives_the_target_and_its_runner() {
    let project = Project::empty().rust("");
    project.write(".cargo/config.toml", "include = ['cross.toml']\n");
    project.write(".cargo/cross.toml", "build.target = ['host-tuple', 'wasm32-wasip1']\n");
    project.run("--train {bin}").exits(2).says("several targets").before_building();
    project.write(
        ".cargo/cross.toml",
        "build.target = 'host-tuple'\ntarget.'cfg(unix)'.runner = 'tools/run mark'\n",
    );
    project.script("tools/run", &format!("touch '{}'/$1; shift; exec \"$@\"", project.path("..").display()));
    project.run("--train {bin}").published();
    assert!(project.path("../mark").exists());
}

#[test]
fn a_lock_file_that_was_moved_is_never_changed() {
    let project = Project::empty().rust("");
    project.write(".cargo/config.toml", "include = ['lock.toml']\n");
    project.write(".cargo/lock.toml", "resolver.lockfile-path = 'locks/Cargo.lock'\n");
    let lock = project.sh("cargo generate-lockfile; cat locks/Cargo.lock; sed -i s/0.1.0/0.2.0/ Cargo.toml");
    project.run("--train {bin}").exits(3).says("--locked").before_building();
    assert_eq!(project.sh("cat locks/Cargo.lock"), lock);
}

#[test]
fn a_pinned_older_rust_has_its_own_profile_tools_and_sees_only_the_settings_that_it_knows() {
    let project = with_included_settings();
    project.write("rust-toolchain.toml", OLDER_RUST);
    project.append(".cargo/config.toml", "resolver.lockfile-path = 'locks/Cargo.lock'\n");
    let record = is_built_as_cargo_builds_it(&project);
    assert!(record["tools"]["rustc"].as_str().unwrap().starts_with("1.95."));
    assert!(record["tools"]["llvm-profdata"].as_str().unwrap().starts_with("22."));
    project.sh("test ! -e locks; sed -i s/0.1.0/0.2.0/ Cargo.toml");
    project.run("--train {bin}").exits(3).says("--locked").before_building();
}
