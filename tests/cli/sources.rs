//! Where a subject can come from.

use crate::fixture::*;

#[test]
fn a_git_revision_is_built_and_a_moved_branch_is_fetched_again() {
    let origin = Project::empty().make();
    let commit = "git add -A; git -c user.name=test -c user.email=test@example.org commit -qm change; git rev-parse HEAD";
    let first = origin.sh(&format!("git init -qb main; {commit}; git branch a/main"));
    let project = Project::empty();
    let run = |rev: &str| {
        project.run(&format!(
            "--train {{bin}} --set source.git=file://{} --set source.rev={rev}",
            origin.root.display()
        ))
    };
    run("main").published();
    origin.sh(&format!("sed -i s/longest=/best=/ main.c; {commit}"));
    run("main").published();
    assert_eq!(project.sh("dist/bin/app"), "best=278");
    run(&first[..10]).published();
    assert_eq!(project.sh("dist/bin/app"), ANSWER);
    run("absent").exits(3).says("no branch or tag `absent`");
}

#[test]
fn an_archive_is_built_only_if_its_checksum_matches() {
    let origin = Project::empty().make();
    let project = Project::empty();
    for (name, place) in
        [("app.tar.gz", String::new()), ("app.tar.xz", format!("file://{}/", project.root.display()))]
    {
        let sum = project.sh(&format!(
            "tar -caf {name} -C {}/.. project; sha256sum {name} | cut -c-64",
            origin.root.display()
        ));
        let run = |sum: &str| {
            project
                .run(&format!("--train {{bin}} --set source.archive={place}{name} --set source.sha256={sum}"))
        };
        run(&"f".repeat(64)).exits(2).says(&sum).before_building();
        run(&sum.to_uppercase()).published();
        let newer = format!("--train {{bin}} --set source.archive=app-2.tar --set source.sha256={sum}");
        project.write("app-2.tar", "another release");
        project.run(&newer).exits(2).says("not this");
    }
}

#[test]
fn a_published_crate_is_fetched_by_name_even_inside_another_workspace() {
    let project = Project::empty().rust("");
    project.pgoforge("run --builtin bend --dry-run").exits(0).says("--bin=bend").says("large-check");
    project
        .run("--train {bin} --set source.crate=bend-lang@0.0.999")
        .exits(3)
        .says("could not fetch bend-lang@0.0.999");
}
