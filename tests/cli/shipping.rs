//! Bundles and release archives.

use crate::fixture::*;

const WORK: &str = "--train {bin} --bench '{bin} other'";

fn package(project: &Project, args: &str) -> Finished {
    project.pgoforge(&format!("package --out dist --json {args}"))
}

fn sum(project: &Project) -> String {
    package(project, "").exits(0).record()["archives"][0]["sha256"].as_str().unwrap().into()
}

/// A copy of the project's source in a folder of another name and length.
fn moved(project: &Project, name: &str) -> Project {
    let copy = Project::named(name);
    project.sh(&format!(
        "tar c --exclude target --exclude .pgoforge --exclude dist . | tar x -C '{}'",
        copy.root.display()
    ));
    copy
}

fn from_bundle(project: &Project, made: &Project, args: &str) -> Finished {
    project.run(&format!("{WORK} --profile-from {} {args}", made.path("dist/profile.tar.gz").display()))
}

#[test]
fn one_bundle_gives_the_same_archive_in_any_folder_offline_and_survives_a_version_bump() {
    let project = Project::empty().rust("if mode == \"other\" { println!(\"{}\", work::digit_sums(99)) }");
    project.append("Cargo.toml", "[profile.release]\ndebug = 1\n");
    project.run(&format!("{WORK} --set optimize.allocator=mimalloc --set optimize.bolt=on")).published();
    let auto = "--set optimize.allocator=auto --set optimize.bolt=auto";
    let rebuilt = ["b", "a-much-longer-name"].map(|name| {
        let copy = moved(&project, name);
        let home = copy.root.with_file_name("empty-cargo-home");
        let copy = copy.with_env("CARGO_HOME", home.display()).with_env("CARGO_NET_OFFLINE", "true");
        let record = from_bundle(&copy, &project, auto).published();
        assert_eq!(builds(&record), ["generic", "optimized"]);
        assert_eq!(
            (&record["variants"][1]["traits"]["allocator"], &record["variants"][1]["traits"]["BOLT"]),
            (&"mimalloc".into(), &"yes".into())
        );
        copy
    });
    assert_eq!(sum(&rebuilt[0]), sum(&rebuilt[1]));

    let copy = &rebuilt[0];
    copy.sh("sed -i s/0.1.0/0.2.0/ Cargo.toml Cargo.lock");
    from_bundle(copy, &project, auto).says("version: 0.1.0 to 0.2.0").published();
    copy.sh("sed -i s/chain/sequence/ src/work.rs");
    from_bundle(copy, &project, auto).fails_gate("profile").says("source files: ").says("src/work.rs");
    project.pgoforge("profile show dist").exits(0).says("app::work::chain").says("mimalloc, bolt");
}

#[test]
fn a_bundle_whose_counts_no_longer_fit_the_machine_code_fails_on_bolts_share() {
    let project = Project::empty().make();
    project.run(&format!("{WORK} --set optimize.bolt=on --set optimize.compiler=clang")).published();
    let copy = moved(&project, "changed");
    let other_code = "--set optimize.bolt=auto --set optimize.lto=off --set 'optimize.flags=[\"-mllvm\", \"-align-all-blocks=5\"]'";
    from_bundle(&copy, &project, other_code).fails_gate("BOLT profile").says("BOLT applied");
}

#[test]
fn gccs_profile_applies_in_another_folder_though_cmake_spells_paths_in_full() {
    let project = Project::empty().c();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)\nproject(app C)\nadd_executable(app main.c lib/work.c)\n",
    );
    project.run(&format!("{WORK} --set optimize.compiler=gcc")).published();
    let copy = moved(&project, "somewhere-else");
    from_bundle(&copy, &project, "--set optimize.compiler=clang")
        .exits(2)
        .says("made with gcc 12")
        .before_building();
    assert!(
        from_bundle(&copy, &project, "--set optimize.compiler=gcc").published()["tools"]["gcc"].is_string()
    );
    assert_eq!(sum(&project), sum(&copy));
}

#[test]
fn a_bad_bundle_is_refused_with_the_cause_and_writes_nothing_outside() {
    let project = Project::empty().make();
    project.run(&format!("{WORK} --set optimize.compiler=clang")).published();
    let repack = |edit: &str| {
        format!(
            "rm -rf ../x; mkdir ../x; tar xf dist/profile.tar.gz -C ../x; (cd ../x; {edit}); tar czf ../bad.tar.gz -C ../x ."
        )
    };
    let crafted = |entry: &str| {
        format!(
            "python3 -c \"import tarfile,io; t=tarfile.open('../bad.tar.gz','w:gz'); i=tarfile.TarInfo(); {entry}; t.fileobj.close()\""
        )
    };
    let outside = project.root.with_file_name("escaped");
    let cases = [
        ("head -c 300 dist/profile.tar.gz > ../bad.tar.gz".into(), "cut short"),
        ("echo text > ../bad.tar.gz".into(), "could not unpack"),
        (repack("echo >> profile"), "profile does not match"),
        (repack("sed -i s/clang/other/ bundle.json"), "bundle.json does not match"),
        (repack("rm profile"), "profile does not match"),
        (repack("sed -i 's/\"format\": 1/\"format\": 7/' bundle.json"), "needs a newer pgoforge"),
        (repack("ln -s .. bolt"), "is a link"),
        (crafted("i.name='../../../../../../escaped'; t.addfile(i)"), "points outside its folder"),
        (crafted(&format!("i.name='{}'; t.addfile(i)", outside.display())), "points outside its folder"),
        (crafted("i.name='profile'; i.size=5<<30; t.fileobj.write(i.tobuf())"), "more than 4.0 GiB"),
        ("rm ../bad.tar.gz".into(), "no such file"),
    ];
    for (make, cause) in cases {
        project.sh(&make);
        project.run(&format!("{WORK} --profile-from ../bad.tar.gz")).exits(2).says(cause).before_building();
    }
    assert_eq!(project.sh("find .. -name escaped"), "");
    let empty = "echo :ir > t; llvm-profdata-22 merge t -o profile; rm t SHA256SUMS; sha256sum * > ../sums; mv ../sums SHA256SUMS";
    project.sh(&repack(empty));
    project.run(&format!("{WORK} --profile-from ../bad.tar.gz")).exits(3).says("holds no counts");
}

#[test]
fn an_archive_holds_its_extras_sums_and_provenance_and_is_checked_elsewhere() {
    let project = Project::empty().rust("").with_env("SOURCE_DATE_EPOCH", 1_700_000_000);
    ["COPYING", "docs/manual.md", "notice.rs"].iter().for_each(|name| project.write(name, "text"));
    project.write("pgoforge.toml", "[package]\nfiles = 'docs/*'\n");
    package(&project, "").exits(2).says("no result to package");
    project.run(&format!("{WORK} --set optimize.allocator=mimalloc")).published();
    let record = package(&project, "--split-debug").exits(0).record();
    assert!(builds(&record).is_empty());
    let name = format!("app-0.1.0-{}", record["subject"]["target"].as_str().unwrap());
    project.sh(&format!("cd dist; sha256sum -c {name}.tar.gz.sha256 {name}-debug.tar.gz.sha256; tar xf {name}.tar.gz -C ../..; cd ../../{name}; sha256sum -c SHA256SUMS"));
    assert_eq!(
        project.sh(&format!("cd ../{name}; find . -type f | LC_ALL=C sort | xargs")),
        "./COPYING ./SHA256SUMS ./bin/app ./docs/manual.md ./licences/mimalloc.txt ./provenance.json"
    );
    assert_eq!(
        project.sh(&format!(
            "stat -c %Y ../{name}/bin/app; ../{name}/bin/app; nm ../{name}/bin/app 2>/dev/null | wc -l"
        )),
        format!("1700000000\n{ANSWER}\n0")
    );
    assert!(
        project
            .sh(&format!("tar xf dist/{name}-debug.tar.gz -C ..; nm ../{name}/bin/app.debug"))
            .contains("chain")
    );
    assert!(!project.read(&format!("../{name}/provenance.json")).contains(project.root.to_str().unwrap()));

    package(&project, "--set gate.max-glibc=2.2").fails_gate("glibc");
    package(&project, "--set 'gate.libraries=[\"libc.so.*\"]'").fails_gate("libraries").says("libgcc_s.so.1");
    package(&project, "--set gate.max-glibc=9.0 --set 'gate.libraries=[\"libc.so.*\", \"libgcc*\"]'")
        .exits(0);
    project.sh("cp dist/bin/app ../kept; echo >> dist/bin/app");
    package(&project, "").exits(2).says("changed after it was published");
    project.sh("cp ../kept dist/bin/app; echo >> src/work.rs");
    package(&project, "").exits(2).says("source has changed");
}

#[test]
fn an_archive_whose_copy_misbehaves_or_holds_a_build_path_is_not_written() {
    let project = Project::empty().make();
    project.write(
        "main.c",
        &C_MAIN.replace(
            "return 0;",
            "FILE *more = fopen(\"../setting\", \"r\"); return more ? puts(\"other\") < 0 : 0;",
        ),
    );
    project.run(WORK).published();
    project.write("../setting", "");
    package(&project, "").fails_gate("output").says("other output than in the run");
    assert_eq!(project.sh("ls dist | grep -c app- || true"), "0");
    project
        .append("Makefile", "library: libwork.a\n\tmkdir -p $(P)/bin; cp app $(P)/bin; cp libwork.a $(P)\n");
    project
        .run(&format!("{WORK} --set 'build.install=make library P={{prefix}}' --set build.args=CFLAGS=-g"))
        .published();
    package(&project, "").exits(0);
    project
        .append("Makefile", "install: app\n\tmkdir -p $(P)/bin; cp app $(P)/bin; echo $(P) > $(P)/where\n");
    project.run(&format!("{WORK} --set 'build.install=make install P={{prefix}}'")).published();
    package(&project, "").fails_gate("paths").says("where holds the path");
}
