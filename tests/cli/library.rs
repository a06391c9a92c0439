//! The library as another project's xtask uses it, and the crate as it is published.

use crate::fixture::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn another_workspaces_xtask_optimizes_and_packages_its_own_binary() {
    let project = Project::empty().rust("");
    project
        .append("Cargo.toml", "members = ['xtask']\ndefault-members = ['.']\n[profile.dev]\ndebug = false\n");
    project.write(
        "xtask/Cargo.toml",
        &format!("[package]\nname = 'xtask'\nedition = '2024'\n[dependencies]\npgoforge.path = '{ROOT}'\n"),
    );
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/library.md")).unwrap();
    project
        .write("xtask/src/main.rs", manual.split("```rust\n").nth(1).unwrap().split("```").next().unwrap());
    let settings = "[optimize]\nallocator = 'system'\nnarrow-copies = 'off'\nbolt = 'off'\n[gate]\nmax-slowdown = '9000%'\n";
    project.write("pgoforge.toml", &format!("{settings}[measure]\ntime = '50ms'\nrace-time = '50ms'\n"));
    let target = format!("{}/outside", env!("CARGO_TARGET_TMPDIR"));
    let printed = project
        .sh(&format!("cp {ROOT}/Cargo.lock .; cargo run --quiet --package xtask --target-dir {target}"));
    assert!(printed.contains("applied 100.0% of the training counts"), "{printed}");
    assert_eq!(project.sh("tar xf dist/app-0.1.0-*.tar.gz -C ..; ../app-0.1.0-*/bin/app"), ANSWER);
}

#[test]
fn the_published_crate_holds_the_built_in_recipes_and_all_that_it_embeds() {
    let project = Project::empty();
    let listed = project.sh(&format!("cargo package --list --allow-dirty --manifest-path {ROOT}/Cargo.toml"));
    let needed = project.sh(&format!("cd {ROOT}; find profiles workloads src -type f"));
    assert!(needed.contains("profiles/tcc/pgoforge.toml"));
    assert_eq!(needed.lines().find(|file| !listed.lines().any(|packed| packed == *file)), None);
}

#[test]
fn completions_the_manual_page_and_the_schema_are_valid() {
    let project = Project::empty();
    project.write(
        "pgoforge.bash",
        &project.pgoforge("completions bash").exits(0).says("--profile-from").stdout(),
    );
    project.sh("bash -n pgoforge.bash");
    project.pgoforge("man").exits(0).says(".TH pgoforge").says("PGOFORGE BISECT").says(r"\-\-shard");
    project.write("schema.json", &project.pgoforge("schema").exits(0).stdout());
    let check = "import json, jsonschema, sys, tomllib\n\
                 for file in sys.argv[1:]: jsonschema.validate(tomllib.load(open(file, 'rb')), json.load(open('schema.json')))";
    project.write("check.py", check);
    project.write("wrong.toml", "[optimize]\nalocator = 'system'\n");
    project.sh(&format!(
        "/usr/bin/python3 check.py {ROOT}/profiles/*/pgoforge.toml; ! /usr/bin/python3 check.py wrong.toml"
    ));
}
