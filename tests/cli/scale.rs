//! Phases, generated source, `scale` and the reports.

use crate::fixture::*;

/// Prints a report in which `parse` takes 1 ms a unit and `link` as long as the formula says.
fn reporter(project: &Project, name: &str, link: &str) {
    let report = format!(
        "printf \"parse: %f s\\nlink: %f s\\ntotal %f\\n\", 9 + n / 1000, {link}, 9 + n / 1000 + {link}"
    );
    project.script(name, &format!("awk -v n=$1 'BEGIN {{ {report} }}'"));
}

const REPORTED: &str = r#"
[measure]
time = "20ms"

[[bench]]
run = "{bin} {size}"
time = 'total (?<s>\S+)'
phase-pattern = '(?<phase>\w+): (?<s>\S+) s'
"#;

#[test]
fn a_sweep_names_the_size_and_the_phase_and_is_not_misled_by_a_slow_start() {
    let project = Project::empty();
    project.write("pgoforge.toml", REPORTED);
    reporter(&project, "linear", "n / 500");
    reporter(&project, "square", "(n / 2000) ^ 2");
    let scale =
        |bin: &str| project.pgoforge(&format!("scale {bin} --recipe . --json --set gate.max-growth=1.3"));
    let record = scale("./linear").exits(0).says("not shown to be superlinear").record();
    assert!((record["growth"].as_f64().unwrap() - 1.0).abs() < 0.02, "{}", record["growth"]);
    let record = scale("./square").fails_gate("growth").says("in phase `link`").record();
    assert!(record["growth"].as_f64().unwrap() > 1.9);
    assert_eq!(record["sweeps"][0]["time"]["superlinear_from"], 4096);
}

#[test]
fn a_size_that_passes_a_limit_is_a_result_and_its_processes_are_ended() {
    let project = Project::empty();
    project.script("hangs", "[ $1 -lt 3 ] || { setsid sleep 600 & echo $! >> pids; wait; }");
    project.script("grows", "[ $1 -lt 3 ] || head -c 4G /dev/zero | tail");
    let scale = |args: &str| {
        Finished(
            project
                .quick("scale", &format!("{args} --bench '{{bin}} {{size}}' --sizes 1,2,3,4"))
                .output()
                .unwrap(),
        )
    };
    let record =
        scale("./hangs --set scale.time=3s").exits(0).says("At size 3 it passed its time limit").record();
    assert_eq!(record["sweeps"][0]["points"].as_array().unwrap().len(), 2);
    assert_eq!(project.read("pids").lines().count(), 1);
    wait_until(|| !is_alive(&project.read("pids")));
    scale("./grows --set scale.memory=64MiB").exits(0).says("At size 3 it passed its memory limit");
    scale("/bin/false").exits(3).says("exited with status 1");
}

#[test]
fn a_command_generates_the_input_for_each_size_and_seed() {
    let project = Project::empty();
    project.script("make", "echo $2 >> seeds; seq $1");
    let args = "wc --generate './make {size} {seed}' --bench '{bin} {input}' --sizes 8,1k";
    let record = Finished(project.quick("scale", args).output().unwrap()).exits(0).says("Tokens").record();
    assert_eq!(record["sweeps"][0]["points"][1]["volume"]["lines"], 1024);
    assert!(project.read("seeds").lines().all(|seed| seed.parse::<u32>().unwrap() % 2 == 1));
    project.pgoforge("scale wc --bench {bin}").exits(2).says("nothing to sweep");
    project.pgoforge("scale wc --bench '{bin} {size}' --sizes 4,2").exits(2).says("the smallest first");
}

#[test]
fn the_shipped_patterns_read_real_time_reports_and_each_phase_gets_a_speedup() {
    let project = Project::empty();
    project.write("main.cr", "puts 1\n");
    let cases = [
        ("gcc", "gcc", "-O2 -ftime-report -c {input} -o {out}/a.o", "c", "opt and generate"),
        ("clang-14", "clang", "-ftime-report -c {input} -o {out}/a.o", "c", "Clang front-end timer"),
        ("clang-22", "clang", "-ftime-report -c {input} -o {out}/a.o", "cpp", "Front end"),
        ("crystal", "crystal", "build --stats --no-codegen {input}", "crystal", "Semantic (top level)"),
    ];
    for (compiler, pattern, args, template, phase) in cases {
        let generate = format!("generate = {{ template = '{template}', lines = 600, files = 1 }}");
        project.write(
            "pgoforge.toml",
            &format!("[[bench]]\nrun = '{{bin}} {args}'\nphase-pattern = '{pattern}'\n{generate}"),
        );
        let compared = Finished(
            project.quick("compare", &format!("{compiler} {compiler} --recipe .")).output().unwrap(),
        );
        let result = &compared.exits(0).record()["benchmark"]["comparisons"][0]["workloads"][0];
        assert!(named(&result["phases"], phase)["speedup"]["high"].as_f64().unwrap() > 0.0, "{compiler}");
        assert!(project.read("dist/report.md").contains("| Tokens |"));
    }
}

#[test]
fn a_run_times_each_phase_command() {
    let project = Project::empty().make();
    project.write("pgoforge.toml", "[[train]]\nrun = '{bin}'\n[[bench]]\nrun = '{bin} 1'\nphases = { second = '{bin} 2', first = '{bin}' }");
    let record = project.run("").published();
    let phases = record["benchmark"]["comparisons"][0]["workloads"][0]["phases"].as_array().unwrap();
    assert_eq!(phases.iter().map(|phase| &phase["name"]).collect::<Vec<_>>(), ["second", "first"]);
}

#[test]
fn real_compilers_accept_what_the_templates_make() {
    let project = Project::empty();
    let zig = format!("{} build-exe -fno-emit-bin --cache-dir cache", zig());
    let compilers = [
        ("c", "c", "gcc -std=c99 -pedantic -Wall -Werror -fsyntax-only", 20),
        ("c++", "cpp", "clang++-22 -std=c++17 -Wall -Werror -fsyntax-only", 20),
        ("zig", "zig", &zig, 6),
        ("crystal", "cr", "crystal build --no-codegen", 6),
    ];
    for (template, extension, compiler, seeds) in compilers {
        for seed in 0..seeds {
            let source =
                project.pgoforge(&format!("generate {template} --lines {} --seed {seed}", 1 + 150 * seed));
            project.write(&format!("made.{extension}"), &source.exits(0).stdout());
            project.sh(&format!("{compiler} made.{extension}"));
        }
    }
    project.pgoforge("generate cobol").exits(2).says("no template `cobol`");
}

#[test]
fn a_report_is_drawn_again_from_its_record_alone_and_names_stay_text() {
    let project = Project::empty();
    let name = r#"<script>|"q"\u001b[31m"#;
    project.write(
        "pgoforge.toml",
        &REPORTED.replace("run =", &format!("name = \"{}\"\nrun =", name.replace('"', "\\\""))),
    );
    reporter(&project, "<b>&", "n / 500");
    let summary = project.pgoforge("scale './<b>&' --recipe . --out dist").exits(0).stdout();
    let (page, markdown) = (project.read("dist/report.html"), project.read("dist/report.md"));
    assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && markdown.contains(r"\<script\>\|"));
    for text in [&page, &markdown, &summary] {
        assert!(!text.contains('\u{1b}'));
    }
    assert!(!["<script", "<b>", "src=", "href="].iter().any(|text| page.contains(text)));
    project.sh("mkdir elsewhere; cp dist/report.json elsewhere/kept.json; rm dist/report.html");
    project.pgoforge("report elsewhere/kept.json").exits(0);
    project.pgoforge("report dist").exits(0);
    assert_eq!(
        [project.read("elsewhere/report.html"), project.read("dist/report.html")],
        [page.clone(), page]
    );
    project.write("newer.json", "{\"format\": 99}");
    project.pgoforge("report newer.json").exits(2).says("newer pgoforge");
}
