//! `study`, and what `compare` reads from files.

use crate::fixture::*;

/// It prints a time of its own: 100 ms, halved by `-DQUICK`, and a fifth less with musl.
const PLANTED: &str = r#"
#include <stdio.h>
#ifdef BROKEN
#error planted
#endif
int longest(int limit);
int main(void) {
    double ms = 100;
#ifdef QUICK
    ms /= 2;
#endif
#ifndef __GLIBC__
    ms *= 0.8;
#endif
    printf("longest=%d\nms=%f\n", longest(900), ms);
}
"#;

#[test]
fn a_study_ranks_planted_factors_and_names_what_would_not_build() {
    let project = Project::empty().make();
    project.write("main.c", PLANTED);
    let workload = "run = '{bin}'\ntime = 'ms=(?<ms>.*)'";
    let factors = "pgo = [false, true]\nlibc = ['glibc', 'musl']\nflags = [[], ['-DQUICK'], ['-DBROKEN']]";
    project.write(
        "pgoforge.toml",
        &format!("[[train]]\n{workload}\n[[bench]]\n{workload}\n[study.factors]\n{factors}"),
    );
    let record = Finished(project.quick("study", "").output().unwrap())
        .exits(0)
        .says("effect: flags, libc, pgo")
        .record();
    let study = &record["study"];
    let effects: Vec<_> = study["effects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|effect| effect["speedup"]["estimate"].as_f64())
        .collect();
    assert_eq!(
        effects.iter().map(|by| by.map(|by| (by * 100.0).round())).collect::<Vec<_>>(),
        [Some(200.0), None, Some(125.0), Some(100.0)]
    );
    let failures = study["combinations"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|combination| combination["failure"].as_str());
    assert_eq!(failures.filter(|why| why.contains("planted")).count(), 4);
    // One instrumented build serves both C libraries.
    assert_eq!(builds(&record).iter().filter(|name| **name == "instrumented").count(), 4);

    project.append("pgoforge.toml", &format!("\n{}", study["best"].as_str().unwrap()));
    let record = project.run("").exits(0).record();
    assert_eq!(record["variants"][1]["traits"]["libc"], "musl");
    assert!((record["speedup"]["estimate"].as_f64().unwrap() - 2.5).abs() < 0.01);
    project
        .pgoforge("study --set 'study.factors.lto=[\"fat\",\"thick\"]'")
        .exits(2)
        .says("unknown value `thick`")
        .before_building();
}

#[test]
fn compare_says_how_other_peoples_binaries_differ() {
    let project = Project::empty().c();
    project.sh("gcc main.c lib/work.c -o one; musl-gcc -static main.c lib/work.c -o two; clang-22 -no-pie main.c lib/work.c -o three");
    let compared = Finished(project.quick("compare", "./one ./two ./three --bench {bin}").output().unwrap());
    let record = compared.exits(0).says("Read from the file").record();
    let each = |name: &str| {
        [0, 1, 2].map(|index| record["variants"][index]["traits"][name].as_str().unwrap().to_string())
    };
    assert_eq!(each("linkage"), ["dynamic", "static", "dynamic"]);
    assert_eq!(each("PIE"), ["yes", "no", "no"]);
    assert!(each("libc")[0].starts_with("glibc") && each("libc")[1] == "musl");
    assert!(each("compiler")[0].contains("GCC") && each("compiler")[2].contains("clang version 22"));
}
