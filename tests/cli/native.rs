//! C and C++ projects.

use crate::fixture::*;

fn with_each_compiler(project: &Project, args: &str) {
    let before = project.sh("find . -type f | sort | xargs cksum");
    for compiler in ["clang", "gcc"] {
        let folders = "--work-dir ../work --out ../dist";
        let record = project
            .run(&format!(
                "--train {{bin}} --bench '{{bin}} less' {folders} --set optimize.compiler={compiler} {args}"
            ))
            .published();
        assert!(record["tools"][compiler].is_string(), "{}", record["tools"]);
        assert_eq!(project.sh("../dist/bin/app"), ANSWER);
    }
    assert_eq!(project.sh("find . -type f | sort | xargs cksum"), before);
}

#[test]
fn a_build_that_ignores_its_errors_and_makes_nothing_shows_its_log() {
    let project = Project::empty();
    project.write("Makefile", "all:\n\t-absent-compiler main.c\n");
    project
        .run("--train {bin}")
        .exits(3)
        .says("made no program")
        .says("absent-compiler")
        .says("build-generic.log");
}

#[test]
fn a_makefile_that_sets_its_own_compiler_is_profiled_in_a_copy() {
    let project = Project::empty().make();
    project.sh("make");
    with_each_compiler(&project, "--set optimize.bolt=on");
}

#[test]
fn cmake_projects_are_profiled_with_debug_information_too() {
    let project = Project::named("with space").c().with_own_cache();
    project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_compile_options(-g)\nadd_library(work STATIC lib/work.c)\nadd_executable(app main.c)\ntarget_link_libraries(app work)\n");
    with_each_compiler(&project, "--set optimize.bolt=on");
}

#[test]
fn meson_projects_in_cpp_are_profiled_and_exceptions_still_work() {
    let project = Project::empty();
    project.write("work.cc", C_WORK);
    project.write("main.cc", "#include <iostream>\nint longest(int);\nint main() { try { throw longest(20000); } catch (int found) { std::cout << \"longest=\" << found << '\\n'; } }\n");
    project.write("meson.build", "project('app', 'cpp')\nexecutable('app', 'main.cc', 'work.cc')\n");
    with_each_compiler(&project, "--set optimize.bolt=on");
}

#[test]
fn a_build_script_gets_the_flags_through_path_or_placeholders() {
    let project = Project::empty().c();
    project.script("build.sh", "ccache cc -O2 main.c lib/work.c -o app");
    with_each_compiler(&project, "--set build.command=./build.sh --set optimize.bolt=on");
    let clang = project.sh("ls /usr/bin/clang-[0-9]* | sort -V | tail -1");
    project.run(&format!("--train {{bin}} --set 'build.command=sh -c \"{clang} -O2 main.c lib/work.c -o app $(for flag; do echo $flag; done)\" - {{ldflags}}' --set build.cc={clang}")).published();
}

#[test]
fn probes_and_generators_never_reach_the_profile() {
    let project = Project::empty().make();
    let counts = || project.run("--train {bin}").published()["profile"]["workloads"][0]["counts"].clone();
    let plain = counts();
    project.script("configure", "gcc main.c lib/work.c -o probe && ./probe && rm probe");
    project.append("Makefile", "main.o: made\nmade: lib/work.c\n\t$(CC) $(CFLAGS) main.c lib/work.c -o maker && ./maker > made && rm maker\n");
    assert_eq!(counts(), plain);
}

#[test]
fn thin_lto_and_context_sensitive_pgo_apply_all_their_counts() {
    let project = Project::empty().make();
    let record = project.run("--train {bin} --set optimize.lto=thin --set optimize.context-sensitive=true --set optimize.function-order=on").published();
    assert_eq!(builds(&record), ["generic", "instrumented", "context-sensitive", "optimized"]);
}

#[test]
fn a_missing_compiler_or_profile_tool_stops_the_run_before_the_first_build() {
    let project = Project::empty().make();
    project
        .run("--train {bin} --set build.cc=clang-99")
        .exits(3)
        .says("apt-get install -y clang-99 lld-99")
        .before_building();
    project.script("../alone/clang", "exec clang-22 \"$@\"");
    let lonely = format!("--train {{bin}} --set build.cc={}", project.path("../alone/clang").display());
    let path = format!("/usr/lib/llvm-14/bin:{}", project.path_without(&["profdata"]));
    project
        .with_env("PATH", path)
        .with_env("XDG_DATA_HOME", "/nowhere")
        .run(&lonely)
        .exits(3)
        .says("is from LLVM 14")
        .says("llvm-22")
        .before_building();
}

#[test]
fn an_install_tree_is_published_whole_and_the_projects_tests_are_a_gate() {
    let project = Project::empty().make();
    project.append("Makefile", "install: app\n\tinstall -D -s app $(DESTDIR)/usr/local/bin/app\n\tinstall -D libwork.a $(DESTDIR)/usr/local/lib/libwork.a\ncheck: app\n\t./app | grep -q $(EXPECTED)\n");
    project.write(
        "pgoforge.toml",
        "[build]\ninstall = 'make install DESTDIR={prefix}'\n[[train]]\nrun = '{bin}'\n",
    );
    project.run("--set 'gate.test=make check EXPECTED=279'").fails_gate("tests");
    project.run("--set 'gate.test=make check EXPECTED=278' --set optimize.bolt=on").published();
    assert_eq!(
        project.sh("dist/bin/app; gcc main.c dist/lib/libwork.a -o ../user; ../user"),
        format!("{ANSWER}\n{ANSWER}")
    );
}

#[test]
fn a_program_that_leans_on_the_work_folder_is_refused() {
    let project = Project::empty().c();
    project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_library(work SHARED lib/work.c)\nadd_executable(app main.c)\ntarget_link_libraries(app work)\n");
    project.run("--train {bin}").exits(3).says("leans on the work folder");
    project.append(
        "CMakeLists.txt",
        "set_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../lib)\ninstall(TARGETS app work)\n",
    );
    project.run("--train {bin} --set 'build.install=cmake --install . --prefix {prefix}' --set optimize.function-order=on").published();
    assert_eq!(project.sh("mv dist ../moved; ../moved/bin/app"), ANSWER);
}

#[test]
fn tcc_is_trained_by_compiling_itself_and_passes_the_bootstrap_gate() {
    let project = Project::empty();
    let record =
        project.run("--builtin tcc --set optimize.allocator=mimalloc --set optimize.bolt=on").published();
    assert_eq!(named(&record["gates"], "bootstrap")["passed"], true);
    assert!(record["subject"]["source"].as_str().unwrap().starts_with("Debian's tcc=0.9"));
    assert_eq!(record["variants"][1]["sha256"], project.sh("sha256sum dist/bin/tcc | cut -c-64"));
    let project = project.c();
    assert_eq!(project.sh("dist/bin/tcc -Bdist/lib/tcc main.c lib/work.c -o app; ./app"), ANSWER);
}

#[test]
fn a_second_stage_that_differs_or_does_not_work_fails() {
    let project = Project::empty().make();
    let with = |second_stage: &str| {
        let run = format!("sh -c '{{bin}} && {second_stage}'");
        project.write(
            "pgoforge.toml",
            &format!("[[train]]\nrun = \"{run}\"\nself-compile = 'stage'\n[[bench]]\nrun = '{{bin}} less'\n"),
        );
        project.run("--set optimize.compiler=clang")
    };
    with("cp {bin} stage").fails_gate("output").says("second-stage compiler differs");
    with("cp /bin/false stage").fails_gate("bootstrap").says("does not work");
}
