//! Cargo projects of every shape, whose own settings must survive.

use crate::fixture::*;

const SHOW_CFG: &str = r#"println!("cfg={}", cfg!(wanted))"#;

#[test]
fn flags_alone_publish_a_profiled_binary_with_its_reports() {
    let project =
        Project::empty().rust(r#"if mode == "digits" { println!("{}", work::digit_sums(400_000)) }"#);
    project.sh("cargo build --release --quiet; cp target/release/app own; cp Cargo.lock lock");
    let record = project.run("--train {bin} --bench '{bin} digits'").published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
    assert_eq!(project.sh("cd dist; ls | xargs"), "bin profile.tar.gz report.html report.json report.md");
    project.sh("cmp own target/release/app; cmp lock Cargo.lock; ! ls *.profraw 2>/dev/null");
    assert_eq!(record["format"], 1);
    assert!(
        record["speedup"]["low"].as_f64() <= record["speedup"]["high"].as_f64()
            && record["verdict"].is_string()
    );
    assert!(record["profile"]["untrained"].as_f64().unwrap() > 0.3);
    assert!(record["profile"]["untrained_functions"][0]["name"].as_str().unwrap().contains("digit_sums"));
    assert_eq!(builds(&record), ["generic", "instrumented", "optimized"]);
}

#[test]
fn rustflags_survive_wherever_cargo_takes_them_from() {
    let host = Project::empty().sh("rustc --print=host-tuple");
    let target_variable = format!("CARGO_TARGET_{}_RUSTFLAGS", host.to_uppercase().replace('-', "_"));
    let files = ["[build]".to_string(), format!("[target.{host}]"), "[target.'cfg(unix)']".into()];
    let from_files = files.map(|table| {
        let project = Project::empty();
        project.write(".cargo/config.toml", &format!("{table}\nrustflags = ['--cfg', 'wanted']\n"));
        project
    });
    let variables = [
        ("RUSTFLAGS", " "),
        ("CARGO_ENCODED_RUSTFLAGS", "\x1f"),
        ("CARGO_BUILD_RUSTFLAGS", " "),
        (&target_variable, " "),
    ];
    let from_variables =
        variables.map(|(name, gap)| Project::empty().with_env(name, format!("--cfg{gap}wanted")));
    for project in from_files.into_iter().chain(from_variables) {
        let project = project.rust(SHOW_CFG);
        project.write("build.rs", "#![allow(unexpected_cfgs)]\nfn main() { assert!(cfg!(wanted)) }");
        project.run("--train {bin} --set optimize.lto=off").published();
        assert!(project.sh("dist/bin/app").starts_with("cfg=true"));
    }
}

#[test]
fn the_users_wrapper_linker_profile_and_features_are_kept() {
    let project = Project::empty()
        .rust(r#"println!("{} {} {}", cfg!(wanted), cfg!(feature = "extra"), cfg!(debug_assertions))"#);
    project.append("Cargo.toml", "[features]\nextra = []\n[profile.dist]\ninherits = 'release'\ndebug-assertions = true\nlto = 'thin'\n");
    project.script("tools/wrapper", "exec \"$@\" --cfg wanted");
    project.script("tools/my-gcc", "exec gcc \"$@\" -Wl,--build-id=0xfeedbeef");
    project.write(
        ".cargo/config.toml",
        "[build]\nrustc-wrapper = 'tools/wrapper'\n[target.'cfg(unix)']\nlinker = 'tools/my-gcc'\n",
    );
    project
        .run("--train {bin} --set build.profile=dist --set build.features=extra --set optimize.bolt=on")
        .published();
    assert!(project.sh("dist/bin/app").starts_with("true true true"));
    assert!(project.sh("readelf -n dist/bin/app").contains("feedbe"));
}

#[test]
fn the_projects_pinned_toolchain_is_used() {
    let project = Project::empty().rust("");
    project.write("rust-toolchain.toml", "[toolchain]\nchannel = '1.0.0-never-installed'\n");
    project
        .with_env("RUSTUP_AUTO_INSTALL", 0)
        .run("--train {bin}")
        .exits(3)
        .says("never-installed")
        .before_building();
}

#[test]
fn paths_may_hold_spaces_percent_signs_and_any_letters() {
    let project = Project::named("my %p 100% größe 名").rust("").with_own_cache();
    project.write("in put%m.txt", "x");
    project
        .run("--train \"{bin} 'in put%m.txt'\" --set optimize.bolt=on --set optimize.function-order=on")
        .published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
    project.pgoforge("clean").exits(0);
    assert_eq!(project.sh("ls .. | wc -l; ls ../cache/pgoforge | wc -l"), "2\n0");
}

#[test]
fn a_workspace_ships_several_binaries_from_one_profile_and_builds_host_crates_once() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = ['one', 'two', 'work']\nresolver = '2'\n");
    project.write(
        "work/Cargo.toml",
        "[package]\nname = 'work'\nedition = '2021'\n[lib]\ncrate-type = ['rlib', 'cdylib']\n",
    );
    project.write("work/src/lib.rs", RUST_WORK);
    project.write("work/build.rs", "fn main() {}");
    for (name, call) in [("one", "longest()"), ("two", "digit_sums(9999)")] {
        project.write(
            &format!("{name}/Cargo.toml"),
            &format!("[package]\nname = '{name}'\nedition = '2021'\n[dependencies]\nwork.path = '../work'\n"),
        );
        project.write(
            &format!("{name}/src/main.rs"),
            &format!("fn main() {{ println!(\"{{}}\", work::{call}) }}"),
        );
    }
    let calls = project.root.with_file_name("calls");
    project
        .script("../wrapper", &format!("echo \"$CARGO_CRATE_NAME\" >> '{}'; exec \"$@\"", calls.display()));
    let wrapper = project.root.with_file_name("wrapper");
    let project = project.with_env("RUSTC_WRAPPER", wrapper.display());
    project.run("--train {bin}").exits(2).says("several binaries").says("one, two");
    project.run("--train {bin} --bin too").exits(2).says("did you mean `two`?");
    project.run("--bin one --bin two --train {bin} --train {bin.two}").published();
    assert_eq!(project.sh("dist/bin/one; dist/bin/two"), "278\n179964");
    assert_eq!(project.read("../calls").matches("build_script_build").count(), 1);
}

#[test]
fn a_cdylib_is_optimized_and_keeps_its_hosts_allocator() {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'plug'\nedition = '2021'\n[lib]\ncrate-type = ['cdylib', 'rlib']\n[workspace]\n",
    );
    project.write(
        "src/lib.rs",
        &format!("{RUST_WORK}\n#[no_mangle] pub extern \"C\" fn answer() -> u32 {{ longest() }}"),
    );
    project.write("load.py", "import ctypes, sys\nprint(ctypes.CDLL(sys.argv[1]).answer())\n");
    let record = project
        .run("--train 'python3 load.py {bin}' --set optimize.bolt=on --set optimize.allocator=auto")
        .published();
    assert_eq!(project.sh("python3 load.py dist/lib/libplug.so"), "278");
    assert!(project.sh("readelf -S dist/lib/libplug.so").contains(".bolt.org."));
    assert!(named(&record["factors"], "mimalloc")["reason"].as_str().unwrap().contains("a library"));
}

#[test]
fn c_inside_cargo_is_profiled_by_a_matching_clang_or_the_report_says_that_it_was_not() {
    let project = Project::empty().rust(
        r#"extern "C" { fn longest(limit: i32) -> i32; fn twice(); }
        if mode == "twice" { unsafe { twice() } } assert_eq!(unsafe { longest(20_000) }, 278)"#,
    );
    project.append("Cargo.toml", "[build-dependencies]\ncc = '1'\n");
    let twice = "#include <stdlib.h>\nvoid twice(void) { void *volatile block = malloc(40); free(block); free(block); }";
    project.write("work.c", &format!("{C_WORK}{twice}"));
    project.write("build.rs", r#"fn main() { cc::Build::new().file("work.c").compile("work") }"#);
    let counts = |record: &serde_json::Value| record["profile"]["workloads"][0]["counts"].as_u64().unwrap();
    let with_clang = project.run("--train {bin} --set optimize.allocator=mimalloc").published();
    // With C in the program, its heap is the protected one.
    assert!(project.sh("dist/bin/app twice 2>&1 || true").contains("mimalloc: double free"));
    let path = project.path_without(&["clang"]);
    let without = project
        .with_env("PATH", path)
        .with_env("XDG_DATA_HOME", "/nowhere")
        .run("--train {bin}")
        .says("C code was not profiled")
        .published();
    assert!(counts(&with_clang) > counts(&without) * 3 / 2);
}

#[test]
fn integration_tests_train_and_unit_tests_are_refused() {
    let project = Project::empty().rust("");
    project.run("--train 'cargo test --lib'").exits(2).says("unit tests cannot train").before_building();
    project.write("tests/pure.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2) }");
    project.write("tests/cli.rs", r#"#[test] fn runs() { assert!(std::process::Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success()) }"#);
    project
        .run("--train 'cargo test --test pure' --bench {bin}")
        .fails_gate("training")
        .says("start the built binary");
    project.write("tests/place.rs", r#"#[test] #[ignore] fn is_no_link() { assert!(!std::path::Path::new(env!("CARGO_BIN_EXE_app")).is_symlink()) }"#);
    let record = project
        .run("--train 'cargo test' --bench {bin} --set 'gate.test=cargo test -- --include-ignored'")
        .published();
    assert_eq!(named(&record["gates"], "tests")["passed"], true);
}

#[test]
fn the_wrong_llvm_profdata_on_path_is_passed_over_or_named() {
    let project = Project::empty().rust("");
    let (old, path) = ("/usr/lib/llvm-14/bin", std::env::var("PATH").unwrap());
    let project = project.with_env("PATH", format!("{old}:{path}"));
    let record = project.run("--train {bin}").published();
    assert!(!record["tools"]["llvm-profdata"].as_str().unwrap().starts_with("14"));

    // rustc's own sysroot may have the right tool, so the test's rustc names another.
    project.script(
        "../tools/rustc",
        &format!("[ \"$1\" = --print=sysroot ] && exec echo /nowhere\nPATH='{path}' exec rustc \"$@\""),
    );
    let bare =
        format!("{}:{old}:{}", project.path("../tools").display(), project.path_without(&["profdata"]));
    let project = project.with_env("PATH", bare).with_env("XDG_DATA_HOME", "/nowhere");
    project
        .run("--train {bin}")
        .exits(3)
        .says("is from LLVM 14")
        .says("rustup component add llvm-tools")
        .says("apt-get install -y llvm-")
        .before_building();
    project.pgoforge("doctor").exits(3).says("missing").says("llvm-tools=");
}

#[test]
fn an_optional_tool_that_cannot_be_installed_costs_one_line() {
    let project = Project::empty().rust("");
    project.append("Cargo.toml", "[build-dependencies]\ncc = '1'\n");
    let path = project.path_without(&["clang", "mamba", "conda", "apt-get", "sudo"]);
    project.script("../path/sudo", "shift; exec \"$@\"");
    project.script(
        "../path/apt-get",
        "echo \"$@\" >> \"$0.calls\"; echo 'E: Unable to locate package' >&2; exit 100",
    );
    let project = project.with_env("PATH", path).with_env("XDG_DATA_HOME", "/nowhere");
    let doctor = project.pgoforge("doctor --install --set optimize.bolt=off").exits(0);
    let about_clang = |text: String| text.lines().filter(|line| line.contains("clang")).count();
    assert_eq!((about_clang(doctor.stderr()), about_clang(doctor.stdout())), (1, 1), "{}", doctor.stderr());
    assert!(!doctor.says("apt has no candidate").says("micromamba is not on PATH").stderr().contains("E: "));
    assert!(!project.read("../path/apt-get.calls").contains("install -y"));
}
