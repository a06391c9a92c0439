//! After any change that a clean build would see, a rerun publishes what a clean build would.

use crate::fixture::*;

/// A C program that also prints `VALUE`, which this `rule` is to provide.
fn printing(rule: &str) -> Project {
    let project = Project::empty().c();
    project.write(
        "main.c",
        &format!(
            "#include <value.h>\n{}",
            C_MAIN.replace("return 0;", "printf(\"%d\\n\", VALUE); return 0;")
        ),
    );
    project.write("Makefile", &format!("app: main.c lib/work.c\n\t{rule}\n"));
    project
}

#[track_caller]
fn gives(project: &Project, value: u32) {
    project.run("--train {bin}").published();
    assert_eq!(project.sh("dist/bin/app | tail -1"), value.to_string());
}

#[test]
fn a_header_outside_the_source_is_an_input_and_so_is_one_that_appears_ahead_of_it() {
    let project = printing("$(CC) -O2 -I$(UP)/early -I$(UP)/late -o $@ $^");
    let up = project.root.parent().unwrap().to_owned();
    let project = project.with_env("UP", up.display());
    for (value, file) in [(1, "late"), (2, "late"), (3, "early")] {
        project.write(&format!("../{file}/value.h"), &format!("#define VALUE {value}\n"));
        project.sh(&format!("touch -d 2001-01-01 ../{file}/value.h"));
        gives(&project, value);
    }
}

#[test]
fn a_static_library_outside_the_source_is_an_input() {
    let project = printing("$(CC) -O2 -I. -o $@ $^ -L$(UP) -lvalue");
    project.write("value.h", "int value(void);\n#define VALUE value()\n");
    let up = project.root.parent().unwrap().to_owned();
    let project = project.with_env("UP", up.display());
    for value in [1, 2] {
        project.sh(&format!(
            "cd ..; echo 'int value(void) {{ return {value}; }}' | gcc -c -xc - -o v.o; ar rcs libvalue.a v.o"
        ));
        gives(&project, value);
    }
}

#[test]
fn a_generator_on_path_a_compilers_wrapper_and_version_control_are_inputs() {
    let project = printing(
        "echo \"#define VALUE EXTRA + $$(generate) + $$(git rev-list --count HEAD)\" > value.h\n\twrapped -O2 -I. -o $@ $^",
    );
    let path = format!("{}:{}", project.path("../tools").display(), std::env::var("PATH").unwrap());
    let project = project.with_env("PATH", path);
    let commit =
        "git -c user.name=test -c user.email=test@example.org commit --quiet --allow-empty --message test";
    project.sh(&format!("git init --quiet; {commit}"));
    project.script("../tools/generate", "echo 10");
    project.script("../tools/wrapped", "exec gcc -DEXTRA=100 \"$@\"");
    gives(&project, 111);
    project.script("../tools/generate", "echo 20");
    gives(&project, 121);
    project.script("../tools/wrapped", "exec gcc -DEXTRA=200 \"$@\"");
    gives(&project, 221);
    project.sh(commit);
    gives(&project, 222);
}

#[test]
fn an_object_of_the_users_own_build_is_made_again_whatever_its_name() {
    let project = Project::empty().c();
    project.write("level.c", "int level(void) {\n#ifdef __OPTIMIZE__\nreturn 2;\n#endif\nreturn 0; }\n");
    project.write(
        "main.c",
        &C_MAIN.replace("return 0;", "int level(void); printf(\"%d\\n\", level()); return 0;"),
    );
    project.write("Makefile", "CFLAGS = -O2\napp: main.o lib/work.o level_pic.o\n\t$(CC) -o $@ $^\n%_pic.o: %.c\n\t$(CC) $(CFLAGS) -c -o $@ $<\n");
    project.sh("make CFLAGS=-O0");
    gives(&project, 2);
}

#[test]
fn the_variables_that_a_crate_or_its_build_script_reads_are_inputs() {
    let mut project = Project::empty().rust(r#"println!("{} {}", env!("EDITION"), env!("FROM_SCRIPT"))"#);
    project.write(
        "build.rs",
        r#"fn main() { println!("cargo:rerun-if-env-changed=FLAVOUR\ncargo:rustc-env=FROM_SCRIPT={}", std::env::var("FLAVOUR").unwrap()) }"#,
    );
    for (edition, flavour) in [("one", "one"), ("two", "one"), ("two", "two")] {
        project = project.with_env("EDITION", edition).with_env("FLAVOUR", flavour);
        project.run("--train {bin} --set optimize.lto=off").published();
        assert_eq!(project.sh("dist/bin/app | head -1"), format!("{edition} {flavour}"));
    }
}

#[test]
fn no_damaged_file_in_the_store_is_published() {
    let project = Project::empty().make();
    let result = || {
        project.run("--train {bin}").published();
        project.sh("cat dist/bin/app dist/profile.tar.gz | cksum")
    };
    let whole = result();
    for damaged in ["-name app", "-name '[0-9]'", "-name facts", "! -name facts"] {
        project
            .sh(&format!("find .pgoforge/store/steps -type f {damaged} | xargs truncate -s 100; rm -r dist"));
        assert_eq!(result(), whole, "{damaged}");
    }
}

#[test]
fn what_a_program_writes_beside_itself_is_not_published() {
    let project = Project::empty().make();
    let write =
        "char name[4200]; sprintf(name, \"%.4000s.cache\", *argv); return fclose(fopen(name, \"w\"));";
    project.write("main.c", &C_MAIN.replace("return 0;", write));
    project.run("--train {bin}").published();
    assert_eq!(project.sh("ls dist/bin"), "app");
    project.pgoforge("package --out dist").exits(0);
}

#[test]
fn the_builds_time_is_an_input_where_only_a_flag_names_it() {
    let mut project = Project::empty().make();
    project.append("Makefile", "main.o: CFLAGS += -DBUILT=__DATE__\n");
    project.write("main.c", &C_MAIN.replace("return 0;", "return puts(BUILT) < 0;"));
    for (time, year) in [(0, "1970"), (1_000_000_000, "2001")] {
        project = project.with_env("SOURCE_DATE_EPOCH", time);
        project.run("--train {bin}").published();
        assert!(project.sh("dist/bin/app").ends_with(year));
    }
}
