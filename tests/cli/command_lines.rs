//! The compiler and linker calls of real builds.

use crate::fixture::*;

fn with_each_compiler(project: &Project, check: impl Fn()) {
    for compiler in ["gcc", "clang"] {
        project
            .run(&format!(
                "--train {{bin}} --set optimize.compiler={compiler} --set optimize.allocator=mimalloc"
            ))
            .published();
        check();
    }
}

#[test]
fn a_whole_archive_in_a_response_file_is_linked_once() {
    let project = Project::empty().c();
    project.write(
        "module.c",
        "#include <stdio.h>\n__attribute__((constructor)) static void start(void) { puts(\"started\"); }\n",
    );
    project.write(
        "Makefile",
        "CFLAGS = -O2\napp: main.o lib/work.o module.o\n\tar rcsT libmodule.a module.o\n\
         \techo main.o lib/work.o -Wl,--whole-archive libmodule.a -Wl,--no-whole-archive > list\n\t$(CC) -o $@ @list\n",
    );
    with_each_compiler(&project, || assert_eq!(project.sh("dist/bin/app"), format!("started\n{ANSWER}")));
}

#[test]
fn a_precompiled_header_is_no_link() {
    let project = Project::empty().c();
    project.write("common.h", "#include <stdio.h>\n");
    project.write(
        "Makefile",
        "app: main.o lib/work.o\n\t$(CC) -o $@ $^\n%.o: %.c common.h.gch\n\t$(CC) -O2 -include common.h -c -o $@ $<\n\
         common.h.gch: common.h\n\t$(CC) -O2 -x c-header -o $@ $<\n",
    );
    with_each_compiler(&project, || assert_eq!(project.sh("dist/bin/app"), ANSWER));
}

#[test]
fn one_call_may_compile_and_link_and_write_a_map_and_a_rule() {
    let project = Project::empty().c();
    project.write(
        "main.c",
        &C_MAIN.replace("return 0;", "if (argc > 3) fprintf(stderr, \"%s %s\", *argv, argv[1]); return 0;"),
    );
    project.write(
        "Makefile",
        "app: main.c lib/work.c\n\t$(CC) -O2 -MMD -Wl,-Map=app.map -o $@ $^\n\tgrep -q main app.map && grep -q 'app:' app*.d\n",
    );
    with_each_compiler(&project, || assert_eq!(project.sh("dist/bin/app"), ANSWER));
}

#[test]
fn objects_that_the_build_combines_and_rewrites_are_still_profiled() {
    let project = Project::empty().c();
    project.write(
        "Makefile",
        "CFLAGS = -O2\napp: main.o lib/work.o\n\tld -r lib/work.o -o all.o\n\tobjcopy --keep-global-symbol=longest --wildcard \
         --keep-global-symbol='__llvm*' all.o\n\t$(CC) -o $@ main.o all.o\n",
    );
    with_each_compiler(&project, || assert_eq!(project.sh("dist/bin/app"), ANSWER));
}

#[test]
fn a_libtool_project_straight_from_version_control_is_linked_statically() {
    let project = Project::empty().c();
    project.sh("mv lib/work.c .");
    project.write("configure.ac", "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n");
    project.write("Makefile.am", "lib_LTLIBRARIES = libwork.la\nlibwork_la_SOURCES = work.c\nbin_PROGRAMS = app\napp_SOURCES = main.c\napp_LDADD = libwork.la\n");
    project.run("--train {bin} --bin app").published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
}

#[test]
fn two_programs_with_the_same_code_each_keep_their_own_data() {
    let project = Project::empty().c();
    project.write("main.c", &C_MAIN.replace("return 0;", "puts(NAME); return 0;"));
    project.write(
        "Makefile",
        "all: one two\none two: lib/work.o\n\t$(CC) -O2 -DNAME='\"$@\"' main.c $^ -o $@\n",
    );
    project
        .run("--bin one --bin two --train {bin} --train {bin.two} --set optimize.allocator=mimalloc")
        .published();
    assert_eq!(project.sh("for name in one two; do dist/bin/$name | tail -1; done"), "one\ntwo");
}
