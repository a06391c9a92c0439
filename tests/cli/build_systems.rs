//! Corners of each build system, where the obvious command would build the wrong thing.

use crate::fixture::*;

const CMAKE: &str =
    "cmake_minimum_required(VERSION 3.17)\nproject(app C)\nadd_executable(app main.c lib/work.c)\n";

#[test]
fn cargo_takes_the_one_binary_whose_features_are_on_and_a_repeated_locked() {
    let project = Project::empty().rust("");
    project.append(
        "Cargo.toml",
        "[features]\nextra = []\n[[bin]]\nname = 'tool'\nrequired-features = ['extra']\n",
    );
    project.write("src/bin/tool.rs", "fn main() {}");
    project.sh("cargo generate-lockfile --quiet");
    project.run("--train {bin} --set optimize.lto=off --set build.args=--locked").published();
    assert_eq!(project.sh("ls dist/bin"), "app");
}

#[test]
fn a_path_dependency_that_can_also_be_a_dylib_keeps_lto_and_leaves_no_path() {
    let project = Project::empty().rust("helper::check(found)");
    project.append("Cargo.toml", "[dependencies]\nhelper = { path = '../helper' }\n");
    project.write(
        "../helper/Cargo.toml",
        "[package]\nname = 'helper'\nversion = '0.1.0'\nedition = '2021'\n[lib]\ncrate-type = ['rlib', 'dylib']\n",
    );
    project.append("../helper/Cargo.toml", "[dependencies]\nbelow = { path = '../below' }\n");
    project.write("../below/Cargo.toml", "[package]\nname = 'below'\nversion = '0.1.0'\nedition = '2021'\n");
    project
        .write("../below/src/lib.rs", "#[inline(never)] pub fn least() -> u32 { std::hint::black_box(0) }");
    project.write("../helper/src/lib.rs", "pub fn check(found: u32) { assert!(found > below::least()) }");
    let record = project.run("--train {bin}").published();
    assert_eq!(named(&record["factors"], "fat LTO")["kept"], true);
    assert!(!record["notes"].to_string().contains("dynamically"), "{}", record["notes"]);
    let paths = project.sh("strings dist/bin/app | grep helper/src/lib.rs");
    assert!(!paths.contains(project.root.parent().unwrap().to_str().unwrap()), "{paths}");
}

#[test]
fn a_cmake_generator_with_several_configurations_builds_release() {
    let project = Project::empty().c().with_env("CMAKE_GENERATOR", "Ninja Multi-Config");
    project.write("CMakeLists.txt", CMAKE);
    project.append("main.c", "#ifndef NDEBUG\n#error not the release build\n#endif\n");
    project.run("--train {bin}").published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
}

#[test]
fn cmake_links_the_projects_own_library_in_and_leaves_no_run_path() {
    let project = Project::empty().c();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)\nproject(app C)\noption(BUILD_SHARED_LIBS \"\" ON)\n\
         link_directories(${CMAKE_BINARY_DIR})\nadd_library(work lib/work.c)\nadd_executable(app main.c)\n\
         target_link_libraries(app work)\n",
    );
    project.run("--train {bin}").published();
    assert_eq!(project.sh("readelf -d dist/bin/app | grep PATH || dist/bin/app"), ANSWER);
}

#[test]
fn clang_takes_the_old_c_and_the_version_script_that_gcc_took() {
    let project = Project::empty().c();
    project.write("probe.c", "main() { return puts(\"\") < 0; }\n");
    project.script(
        "configure",
        "if ${CC:-cc} probe.c -o probe; then echo 20000; else echo 30; fi > limit; rm -f probe",
    );
    project.write("main.c", &C_MAIN.replace("20000", "\n#include \"limit\"\n"));
    project.write("exports", "{ global: absent; };\n");
    project.write("Makefile", "app:\n\t$(CC) -O2 main.c lib/work.c -Wl,--version-script=exports -o app\n");
    project.run("--train {bin} --set optimize.compiler=clang").published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
}

#[test]
fn meson_links_the_projects_own_library_in() {
    let project = Project::empty().c();
    project.write(
        "meson.build",
        "project('app', 'c')\nexecutable('app', 'main.c', link_with: library('work', 'lib/work.c'))\n",
    );
    project.run("--train {bin}").published();
    assert_eq!(project.sh("rm -r .pgoforge; dist/bin/app"), ANSWER);
}

#[test]
fn libtool_links_the_projects_own_library_in_even_after_the_users_own_build() {
    let project = Project::empty().c();
    project.write(
        "configure.ac",
        "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign subdir-objects no-dependencies])\nLT_INIT\nAC_PROG_CC\n\
         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    );
    project.write(
        "Makefile.am",
        "lib_LTLIBRARIES = libwork.la\nlibwork_la_SOURCES = lib/work.c\nlibwork_la_CFLAGS = -Wall\n\
         bin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libwork.la\n",
    );
    project.sh("autoreconf --install; ./configure; make");
    project.run("--train {bin} --set optimize.compiler=clang").published();
    assert_eq!(project.sh("make clean >/dev/null; rm -r .pgoforge; dist/bin/app"), ANSWER);
}

#[test]
fn a_clean_rule_that_names_the_users_folder_is_never_run() {
    let project = Project::empty().make();
    project.append("Makefile", &format!("clean:\n\trm -f {}\n", project.path("app").display()));
    project.sh("make");
    project.run("--train {bin}").published();
    assert_eq!(project.sh("./app"), ANSWER);
}

#[test]
fn the_objects_and_libraries_of_the_users_own_build_are_made_again() {
    let project = Project::empty().c();
    project.write(
        "Makefile",
        "app: main.c.o libwork.a\n\t$(CC) $^ -o $@\n%.c.o: %.c\n\t$(CC) -O2 -c $< -o $@\n\
         libwork.a:\n\t$(MAKE) lib/work.c.o\n\tar rcs $@ lib/work.c.o\n",
    );
    let counts = || project.run("--train {bin}").published()["profile"]["workloads"][0]["counts"].clone();
    let from_clean = counts();
    project.sh("make");
    assert_eq!(counts(), from_clean);
}

#[test]
fn no_build_goes_through_sccache_whose_server_would_outlive_it() {
    let (c, rust) = (Project::empty().c(), Project::empty().rust(""));
    c.write("meson.build", "project('app', 'c')\nexecutable('app', 'main.c', 'lib/work.c')\n");
    for project in [c, rust] {
        project.script(
            "../tools/sccache",
            "case \"$*\" in --version) ;; *main.*) exit 1 ;; *) exec \"$@\" ;; esac",
        );
        let path =
            format!("{}:{}", project.root.with_file_name("tools").display(), std::env::var("PATH").unwrap());
        let project = project.with_env("PATH", path).with_env("RUSTC_WRAPPER", "sccache");
        project.run("--train {bin} --set optimize.lto=off").published();
    }
}
