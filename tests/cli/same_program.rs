//! The result is the program that the project's own build makes, also where no workload goes.

use crate::fixture::*;

const INSTALL: &str = "--set 'build.install=make install DESTDIR={prefix}' --bin bin/app";

fn built_by(link: &str) -> Project {
    let project = Project::empty().c();
    project.write("Makefile", &format!("app: main.c lib/work.c\n\t$(CC) -O2 -o $@ $^ {link}\n"));
    project
}

fn with_each_compiler(project: &Project, args: &str, check: impl Fn(&serde_json::Value)) {
    for compiler in ["auto", "clang"] {
        check(
            &project.run(&format!("--train {{bin}} --set optimize.compiler={compiler} {args}")).published(),
        );
    }
}

#[test]
fn a_c_project_keeps_its_own_compiler_unless_the_recipe_names_another() {
    let project = Project::empty().make();
    project.append("main.c", "#ifdef __clang__\n#error gcc only\n#endif\n");
    let record = project.run("--train {bin}").published();
    assert!(record["pin"].as_str().unwrap().contains("compiler = \"own\""));
    project.run("--train {bin} --set optimize.compiler=clang").exits(3).says("gcc only").says("log: ");
}

#[test]
fn a_librarys_variable_is_no_export_whether_or_not_the_compiler_copies_it() {
    let library = Project::empty();
    library.sh("echo 'int setting = 1;' | gcc -shared -xc - -o libsetting.so");
    let project = built_by(library.path("libsetting.so").to_str().unwrap());
    project.append(
        "main.c",
        "extern int setting;\n__attribute__((constructor)) static void set(void) { setting++; }\n",
    );
    with_each_compiler(&project, "", |_| {});
    assert!(project.sh("nm -D dist/bin/app").contains("U setting"));
}

#[test]
fn a_projects_tests_are_told_the_real_date_and_its_build_is_not() {
    let project = built_by("-DYEAR=$(shell date -u +%Y)").with_env("SOURCE_DATE_EPOCH", 0);
    project.append("main.c", "_Static_assert(YEAR == 1970, \"the date\");\n");
    project.run("--train {bin} --set 'gate.test=sh -c \"test $(date -u +%Y) != 1970\"'").published();
}

#[test]
fn what_the_project_does_after_linking_is_done_to_the_result() {
    let project = built_by("-g -Wl,--build-id");
    project.append(
        "Makefile",
        "install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\tobjcopy --only-keep-debug app $(DESTDIR)/bin/app.debug\n\
         \tobjcopy --strip-all --add-gnu-debuglink=$(DESTDIR)/bin/app.debug $(DESTDIR)/bin/app\n\
         \tprintf payload >> $(DESTDIR)/bin/app\n",
    );
    for factors in ["allocator=mimalloc", "allocator=mimalloc --set optimize.bolt=on"] {
        project.run(&format!("--train {{bin}} {INSTALL} --set optimize.{factors}")).published();
        let id =
            |file: &str| project.sh(&format!("readelf -n dist/bin/{file} 2>/dev/null | grep 'Build ID'"));
        assert_eq!(id("app"), id("app.debug"));
        project.sh("readelf -S dist/bin/app | grep -q gnu_debuglink; nm dist/bin/app.debug | grep -q mi_");
        assert_eq!(project.sh("tail -c 7 dist/bin/app"), "payload");
    }
    let record = project.run(&format!("--train {{bin}} {INSTALL} --set optimize.allocator=auto")).published();
    assert!(named(&record["factors"], "mimalloc")["speedup"].is_object(), "{}", record["factors"]);
}

#[test]
fn a_cargo_project_can_finish_its_tree_with_a_command() {
    let project = Project::empty().rust("");
    let run = |text: &str| {
        project.script("../finish", &format!("strip \"$1\"; echo {text} > notes"));
        let finish = project.root.with_file_name("finish");
        project.run(&format!("--train {{bin}} --set 'build.finish={} {{bin}}'", finish.display())).published()
    };
    run("first");
    assert!(builds(&run("second")).is_empty());
    assert_eq!(project.read("dist/notes"), "second\n");
    assert!(!project.sh("readelf -S dist/bin/app").contains(".symtab"));
}

#[test]
fn the_projects_probes_and_its_record_of_its_compiler_are_as_in_its_own_build() {
    let project = built_by("-DORDER='\"$(ORDER)\"' -DKIND='\"$(KIND)\"'");
    project.write("order.c", "int mark[2] = {0x4c545445, 0x4c545445};\n");
    project.append(
        "Makefile",
        "ORDER = $(shell $(CC) -c order.c -o order.o && grep -q ETTLETTL order.o && echo little || echo big)\n\
         KIND = $(shell echo __clang__ | $(CC) -E -P -)\n\
         install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\techo $(CC) > $(DESTDIR)/compiler\n",
    );
    project.write("main.c", &C_MAIN.replace("return 0;", "if (argc > 1) puts(ORDER \" \" KIND); return 0;"));
    with_each_compiler(&project, INSTALL, |_| {
        assert_eq!(project.sh("dist/bin/app x | tail -1; cat dist/compiler"), "little __clang__\ncc");
    });
}

#[test]
fn sections_that_only_their_bounds_lead_to_survive() {
    let project = built_by("-ffunction-sections -fdata-sections -Wl,--gc-sections");
    let table = "static const char *one __attribute__((used, section(\"names\"))) = \"one\";\n\
                 extern const char *__start_names[] __attribute__((weak)), *__stop_names[] __attribute__((weak));\n";
    let count = "if (argc > 1) printf(\"%d\\n\", (int)(__stop_names - __start_names)); return 0;";
    project.write("main.c", &(table.to_string() + &C_MAIN.replace("return 0;", count)));
    with_each_compiler(&project, "", |_| assert_eq!(project.sh("dist/bin/app x | tail -1"), "1"));
}

#[test]
fn wide_division_under_lto_brings_in_no_library() {
    let project = built_by("");
    let divide = "volatile __int128 wide = argc; return wide / (wide + 1);";
    project.write("main.c", &C_MAIN.replace("return 0;", divide));
    with_each_compiler(&project, "", |_| {
        assert!(!project.sh("readelf -d dist/bin/app").contains("libgcc_s"))
    });
}

#[test]
fn clang_is_given_the_hardening_that_the_projects_gcc_has_unasked() {
    let project = built_by("");
    project.write(
        "main.c",
        &C_MAIN.replace("return 0;", "char line[9]; return argc > 5 && fgets(line, 9, stdin);"),
    );
    project.script("../gcc", "exec gcc -fstack-protector-strong -D_FORTIFY_SOURCE=2 -Wl,-z,now \"$@\"");
    with_each_compiler(&project, &format!("--set build.cc={}", project.path("../gcc").display()), |_| {
        let shown = project.sh("readelf -dW --dyn-syms dist/bin/app");
        assert!(
            ["__stack_chk_fail", "__printf_chk", "NOW"].iter().all(|mark| shown.contains(mark)),
            "{shown}"
        );
    });
}

#[test]
fn a_musl_program_stays_one_however_its_compiler_is_named() {
    let is_musl =
        |project: &Project| assert_eq!(project.sh("strings dist/bin/app | grep -ci glibc || true"), "0");
    let project = built_by("-static");
    project.run("--train {bin} --set build.cc=musl-gcc").published();
    is_musl(&project);
    let project = project.with_env("CC", "musl-gcc");
    project.run("--train {bin}").published();
    is_musl(&project);
    project
        .run("--train {bin} --set optimize.compiler=clang")
        .exits(2)
        .says("another C library")
        .before_building();

    let project = built_by("-static");
    project.append("Makefile", "CC = musl-gcc\n");
    project.run("--train {bin}").published();
    is_musl(&project);
}

#[test]
fn every_variant_has_one_build_time() {
    let project = built_by("-DWHEN='\"$(shell sleep 1; date)\"'");
    project.write("main.c", &C_MAIN.replace("return 0;", "puts(__TIME__ \" \" WHEN); return 0;"));
    project.run("--train {bin}").published();
    assert!(builds(&project.run("--train {bin}").published()).is_empty());
}

#[test]
fn a_difference_that_no_workload_shows_fails_early_with_a_remedy_and_can_be_waived() {
    let project = built_by("-rdynamic");
    project.append("main.c", "#ifndef WRONG\nint for_plugins(void) { return 1; }\n#endif\n");
    let args = "--train {bin} --set optimize.flags=-DWRONG";
    let failed = project.run(args).fails_gate("same-program").says("no longer exports `for_plugins`");
    assert_eq!(
        builds(&failed.says("gate.waive = [\"exports:bin/app\"]").record()),
        ["generic", "instrumented"]
    );
    project.run(&format!("{args} --set gate.waive=exports:bin/other")).fails_gate("same-program");
    project.run(&format!("{args} --set gate.waive=exports:bin/app")).published();
    assert!(
        project.read("dist/report.md").contains("for_plugins")
            || project.read("dist/report.md").contains("for\\_plugins")
    );
}

#[test]
fn each_kind_of_difference_between_two_trees_is_found() {
    let project = built_by("-Wl,--no-as-needed -lz");
    let marked = "#ifndef WRONG\nint kept __attribute__((used, section(\"own\"))) = 1;\n#else\n\
                  __attribute__((constructor)) static void one(void) { getchar(); }\n#endif\n";
    project.append("main.c", marked);
    project.append(
        "Makefile",
        "install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\tcd $(DESTDIR); if nm bin/app | grep -q kept; then \
         touch lost mode; echo plain > text; else touch new mode; chmod 600 mode; echo clang > text; \
         patchelf --remove-needed libz.so.1 bin/app; fi\n",
    );
    let flags = "optimize.flags=['-DWRONG', '-Wl,-rpath,/opt', '-Wl,-z,stack-size=9000000']";
    let failed =
        project.run(&format!("--train {{bin}} {INSTALL} --set \"{flags}\"")).fails_gate("same-program");
    let kinds = ["files:lost", "files:new", "files:mode", "text:text"].into_iter().map(String::from);
    let in_program = ["libraries", "sections", "run-path", "stack"].map(|kind| format!("{kind}:bin/app"));
    kinds.chain(in_program).fold(failed, |failed, finding| failed.says(&format!("({finding})")));
}

#[test]
fn a_library_that_is_linked_in_brings_its_notice_and_hides_none_of_the_projects_exports() {
    let project = Project::empty().c();
    project.append(
        "main.c",
        "const char *zlibVersion(void);\nconst char *version(void) { return zlibVersion(); }\n",
    );
    project.write(
        "Makefile",
        "CFLAGS = -O2\napp: main.o libwork.a\n\t$(CC) -rdynamic -o $@ $^ -lz\nlibwork.a: lib/work.o\n\tar rcs $@ $^\n",
    );
    project
        .write("pgoforge.toml", "[optimize]\nstatic-libraries = 'on'\nstatic-links.z = 'echo -l:libz.a'\n");
    project.run("--train {bin}").published();
    let shown = project.sh("readelf -dW --dyn-syms dist/bin/app");
    assert!(
        shown.contains(" longest") && !shown.contains("libz") && !shown.contains("zlibVersion"),
        "{shown}"
    );
    assert!(project.sh("cat dist/licences/zlib*").contains("zlib"));
}

#[test]
fn a_tree_that_holds_its_build_path_is_packaged_once_that_is_waived() {
    let project = built_by("");
    project.append(
        "Makefile",
        "install: app\n\tinstall -D app $(DESTDIR)/bin/app\n\tpwd > $(DESTDIR)/built-in\n",
    );
    let run = |name: &str, more: &str| {
        Finished(project.quick(name, &format!("--train {{bin}} {INSTALL} {more}")).output().unwrap())
    };
    run("run", "").published();
    let package = |more: &str| project.pgoforge(&format!("package --json --out dist {more}"));
    package("").exits(1).says("paths:built-in");
    package("--set gate.waive=paths:built-in").exits(0);
}
