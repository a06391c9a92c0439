//! Allocators, BOLT and link options.

use crate::fixture::*;

fn reason<'a>(record: &'a serde_json::Value, factor: &str) -> &'a str {
    assert_eq!(named(&record["factors"], factor)["kept"], false);
    named(&record["factors"], factor)["reason"].as_str().unwrap()
}

#[test]
fn an_allocator_is_built_once_for_all_of_a_users_projects() {
    let project = Project::empty().make().with_own_cache();
    for work in ["first", "second"] {
        project
            .run(&format!("--train {{bin}} --work-dir ../{work} --set optimize.allocator=mimalloc"))
            .published();
    }
    assert!(project.read("../first/store/logs/build-mimalloc.log").contains("mimalloc.c"));
    assert_eq!(project.read("../second/store/logs/build-mimalloc.log"), "");
}

#[test]
fn allocators_are_linked_in_without_compiling_again_and_the_choice_can_be_pinned() {
    let project = Project::empty().rust("work::digit_sums(50_000)");
    project.run("--train {bin}").published();
    for (allocator, variable, sign) in [
        ("mimalloc", "MIMALLOC_VERBOSE=1", "mimalloc:"),
        ("jemalloc", "MALLOC_CONF=stats_print:true", "jemalloc"),
    ] {
        let record =
            project.run(&format!("--train {{bin}} --set optimize.allocator={allocator}")).published();
        assert!(builds(&record).is_empty());
        assert!(project.sh(&format!("{variable} dist/bin/app 2>&1")).contains(sign));
        assert!(project.path(&format!("dist/licences/{allocator}.txt")).exists());
        assert_eq!(record["benchmark"]["comparisons"][1]["candidate"], "PGO and LTO");

        project.write("pgoforge.toml", record["pin"].as_str().unwrap());
        let again = project
            .pgoforge(
                "run --json --out dist --train {bin} --set measure.time=50ms --set gate.max-slowdown=99999%",
            )
            .published();
        assert_eq!(again["variants"][1]["digest"], record["variants"][1]["digest"]);
    }
    let record = project
        .run("--train {bin} --set optimize.allocator=auto --set optimize.memory-budget=1B")
        .published();
    assert!(reason(&record, "mimalloc").contains("memory budget"));
}

#[test]
fn a_program_with_its_own_allocator_keeps_it() {
    let project = Project::empty().rust("");
    project.append("src/main.rs", "#[global_allocator] static OWN: std::alloc::System = std::alloc::System;");
    project
        .run("--train {bin} --set optimize.allocator=mimalloc")
        .exits(3)
        .says("asks for mimalloc")
        .says("allocator of its own");
}

#[test]
fn a_stripped_program_goes_through_bolt_and_stays_stripped_and_hardened() {
    let project = Project::empty().rust("");
    project.append("Cargo.toml", "[profile.release]\nstrip = true\n");
    let all =
        ["bolt", "function-order", "fold-code"].map(|factor| format!("--set optimize.{factor}=on")).join(" ");
    project.run(&format!("--train {{bin}} {all}")).published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
    let layout = project.sh("readelf -SlW dist/bin/app");
    assert!(layout.contains(".text.cold") && !layout.contains(".symtab"), "{layout}");
    assert!(layout.lines().any(|line| line.contains("GNU_STACK") && line.contains(" RW ")), "{layout}");
}

#[test]
fn a_static_program_goes_without_bolt_and_the_reason_is_given() {
    let project = Project::empty().rust("").with_env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    let record = project.run("--train {bin} --set optimize.bolt=auto").published();
    assert!(reason(&record, "bolt").contains("statically linked"));
    project.run("--train {bin} --set optimize.bolt=on").exits(3).says("statically linked");
}

#[test]
fn a_factor_that_cannot_be_built_is_skipped_unless_it_was_asked_for() {
    let project = Project::empty().make();
    let path = project.path_without(&["bolt"]);
    let project = project.with_env("PATH", path);
    let record = project.run("--train {bin} --set optimize.bolt=auto").published();
    assert!(reason(&record, "bolt").contains("apt-get install -y bolt-"));
    project.run("--train {bin} --set optimize.bolt=on").exits(3).says("bolt-").before_building();
}

#[test]
fn narrower_copies_keep_values_and_unwinding_intact() {
    let body = r#"
        #[derive(Clone, Debug)] enum Value { Small(u8, u16), Pair(u8, u64), Text(String), Odd([u8; 23]) }
        #[inline(never)] fn pass(value: Value) -> Option<Value> { std::hint::black_box(Some(value)) }
        let values = [Value::Small(1, 2), Value::Pair(3, 4), Value::Text("five".into()), Value::Odd(std::array::from_fn(|i| i as u8))];
        values.into_iter().for_each(|value| println!("{:?}", pass(value)));
        println!("{}", std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(1))).map(|()| ()).is_err())"#;
    let project = Project::empty().rust(body);
    let plain = project.run("--train {bin}").published();
    for width in ["words", "tags"] {
        let record =
            project.run(&format!("--train {{bin}} --set optimize.narrow-copies={width}")).published();
        assert!(
            builds(&record).is_empty() && record["variants"][1]["digest"] != plain["variants"][1]["digest"]
        );
        assert!(project.sh("dist/bin/app").contains("Pair(3, 4)"));
    }
}

#[test]
fn a_c_program_with_its_own_malloc_or_a_sanitizer_keeps_it() {
    let own = Project::empty().make();
    own.append(
        "main.c",
        "void *__libc_malloc(size_t);\nvoid *malloc(size_t size) { return __libc_malloc(size); }\n",
    );
    own.run("--train {bin} --set optimize.allocator=mimalloc")
        .exits(3)
        .says("allocator of its own (`malloc`)");
    let sanitized = Project::empty().make().with_env("ASAN_OPTIONS", "detect_leaks=0");
    sanitized.append("Makefile", "CC += -fsanitize=address\n");
    sanitized
        .run("--train {bin} --set optimize.allocator=mimalloc --set optimize.compiler=own")
        .exits(3)
        .says("sanitized build");
}
