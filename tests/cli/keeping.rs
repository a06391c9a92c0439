//! What must not be lost, opened up or given away between a build and its release.

use crate::fixture::*;

const WORK: &str = "--train {bin} --set optimize.compiler=own";

#[test]
fn no_kind_of_secret_is_written_or_shown() {
    let project = Project::empty()
        .make()
        .with_env("STORAGE_SECRET", "/hunter2/slash")
        .with_env("PGPASSWORD", "hunter2-joined")
        .with_env("UPLOAD_TOKEN", "hunter2-flag");
    project.append("Makefile", "$(info $(SERIAL) $(STORAGE_SECRET) $(PGPASSWORD))\n");
    project.script("../tells", "env | grep hunter; exit 1");
    project.write("../recipe.toml", "source.path = 'project'\nbuild.env.SERIAL = 'hunter2-build'");
    let flags = r#"--set 'optimize.flags=["-DA=hunter2-flag", "-DB=hunter2-build"]'"#;
    let args = format!("../recipe.toml --work-dir ../work {flags} --set history.path=../history");
    let telling = r#"--set 'bench=[{ run = "./tells", env.SEAT = "hunter2-workload" }]'"#;
    let commands = [
        project.run(&format!("{args} {WORK}")).exits(0),
        project.pgoforge("package ../recipe.toml --work-dir ../work --out dist --json").exits(0),
        Finished(project.quick("optimize", &format!("{args} {WORK} --profile-from dist")).output().unwrap())
            .exits(0),
        project.run(&format!("{args} {WORK} {telling}")).exits(3).says("SEAT=$SEAT"),
    ];
    for finished in commands {
        let shown = finished.stdout() + &finished.stderr();
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    let all = "find dist ../history ../work/store/logs ../work/store/failed -type f";
    assert_eq!(project.sh(&format!("{all} | xargs zgrep -al hunter2 || true")), "");
}

#[test]
fn a_release_archive_outlasts_later_runs_and_restores() {
    let project = Project::empty().make();
    let history = "--set history.path=../history";
    project.run(&format!("{WORK} {history}")).published();
    project.pgoforge("package --out dist --set package.version=1.0").exits(0);
    project.append("main.c", "int more;\n");
    project.run(WORK).published();
    project.pgoforge(&format!("history restore last dist {history}")).exits(0);
    project.sh("cd dist; sha256sum -c app-1.0-*.sha256");
}

#[test]
fn a_second_project_is_refused_the_first_ones_out_folder_but_a_copy_or_a_moved_one_is_not() {
    let project = Project::empty().make();
    project.run(&format!("{WORK} --out ../out")).published();
    project.run(WORK).published();
    project.sh("mkdir ../copy; cp -r Makefile main.c lib dist ../copy");
    let copy = |out: &str| project.run(&format!("../copy {WORK} --out {out}"));
    copy("../out").exits(2).says("the result of another project").before_building();
    assert_eq!(project.sh("../out/bin/app"), ANSWER);
    copy("../copy/dist").published();
    copy("../shared").published();
    project.sh("mv ../copy ../moved");
    project.run(&format!("../moved {WORK} --out ../shared")).published();
}

#[test]
fn a_damaged_release_to_gate_against_is_refused_before_building() {
    let project = Project::empty().make();
    let args = format!("{WORK} --set history.path=../history");
    project.run(&format!("{args} --set history.name=first")).published();
    project.sh("truncate -s 30 $(ls -S ../history/objects/* | head -2)");
    for (name, status) in [("first", 3), ("last", 3), ("absent", 2)] {
        project
            .run(&format!("{args} --set gate.against={name} --work-dir ../new"))
            .exits(status)
            .before_building();
    }
}

#[test]
fn pruning_a_long_history_takes_little_memory() {
    let project = Project::empty().make();
    project.run(&format!("{WORK} --set history.path=../history")).published();
    project.write(
        "../grow.py",
        r#"
import glob, gzip, hashlib, json, resource, subprocess, sys
entry = json.load(open(glob.glob("entries/*")[0]))
for number in range(3000):
    tree = json.dumps([["app", {"program": "%064x" % number}]]).encode()
    entry["tree"] = hashlib.sha256(tree).hexdigest()
    open("objects/%s.gz" % entry["tree"], "wb").write(gzip.compress(tree))
    json.dump(entry, open("entries/%020d-x.json" % number, "w"))
for command in ["list"], ["prune", "--keep", "2990"]:
    subprocess.run([sys.argv[1], "history", *command, "--set", "history.path=."], check=True, stdout=subprocess.DEVNULL)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"#,
    );
    let peaks =
        project.sh(&format!("cd ../history; python3 ../grow.py '{}'", env!("CARGO_BIN_EXE_pgoforge")));
    let peaks: Vec<u64> = peaks.lines().map(|kibibytes| kibibytes.parse().unwrap()).collect();
    assert!(peaks[1] < peaks[0] + (16 << 10), "{peaks:?}");
}

#[test]
fn empty_folders_and_modes_reach_the_out_folder_the_history_and_the_archive() {
    let project = Project::empty().make();
    let install = |more: &str| {
        project.script(
            "../install",
            &format!(
                "umask 022; install -D app $1/bin/app; cd $1; mkdir -p etc var; touch etc/key etc/fixed; \
                 chmod 444 etc/fixed; {more}"
            ),
        );
        project.sh("cp ../install install");
        let install = "--set 'build.install=./install {prefix}' --set history.path=../history";
        project.run(&format!("{WORK} {install}")).published();
    };
    install("mkdir var/old");
    install("chmod 600 etc/key; chmod 700 etc; mkdir -m 1777 var/spool");
    project.pgoforge("history restore last ../back --set history.path=../history").exits(0);
    let sums = ["022", "077"].map(|umask| {
        let pgoforge = env!("CARGO_BIN_EXE_pgoforge");
        project.sh(&format!("umask {umask}; '{pgoforge}' package --out dist >&2; cat dist/*.sha256"))
    });
    assert_eq!(sums[0], sums[1]);
    project.sh("mkdir ../unpacked; tar xpf dist/app-*.tar.gz -C ../unpacked --strip-components 1");
    for tree in ["dist", "../back", "../unpacked"] {
        assert_eq!(
            project.sh(&format!("cd {tree}; stat -c '%a %n' bin/app etc etc/* var/* | xargs")),
            "755 bin/app 700 etc 444 etc/fixed 600 etc/key 1777 var/spool",
            "{tree}"
        );
    }
    project.pgoforge("clean --out dist").exits(0);
    assert!(!project.path("dist").exists());
}
