//! The manual's recipes and commands.

use crate::fixture::*;

/// The text of each fenced block of this `kind`.
fn blocks(kind: &str) -> Vec<String> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages: Vec<_> =
        std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.sort();
    pages.retain(|page| page.extension().is_some_and(|end| end == "md"));
    let texts =
        [root.join("README.md")].into_iter().chain(pages).map(|page| std::fs::read_to_string(page).unwrap());
    let fenced = |text: String| -> Vec<String> {
        text.split(&format!("```{kind}\n"))
            .skip(1)
            .map(|block| block.split("```").next().unwrap().into())
            .collect()
    };
    texts.flat_map(fenced).collect()
}

#[test]
fn every_recipe_and_template_in_the_manual_reads() {
    let recipes = blocks("toml");
    assert!(recipes.len() >= 15);
    for recipe in recipes {
        let project = Project::empty();
        project.write("pgoforge.toml", &recipe);
        project
            .pgoforge(if recipe.starts_with("extension") { "generate pgoforge.toml" } else { "clean" })
            .exits(0);
    }
}

/// Those on a built-in recipe's real subject are only parsed here; `cargo xtask examples` runs them.
#[test]
fn every_command_in_the_manual_runs() {
    let project = Project::empty().make();
    project.write("pgoforge.toml", "[[train]]\nname = 'errors'\nrun = '{bin}'\n[[bench]]\nrun = '{bin} less'\n[history]\npath = '../history'\n");
    let run = |line: &str| Finished(project.quick(line, "").output().unwrap());
    for name in ["1.0", "1.4.0"] {
        run(&format!("run --set history.name={name}")).published();
    }
    project.script("make-input", "seq $1");
    project
        .sh("for name in profile old new; do cp dist/profile.tar.gz $name.tar.gz; done; mkdir old mid new");
    ["mycc", "old/cc", "mid/cc", "new/cc"].iter().for_each(|name| project.script(name, "true"));
    let git = "git -c user.name=t -c user.email=t@example.org";
    project.sh(&format!("git init -q; git add Makefile main.c lib; {git} commit -qm one; git tag v1.0; {git} commit -qm two --allow-empty"));

    let text = blocks("sh").concat().replace("\\\n", " ");
    let commands: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("pgoforge ")?.split("  #").next()).collect();
    assert!(commands.len() >= 25, "{commands:?}");
    for command in commands {
        // No timing can be counted on to pass a gate on speed.
        let line = command.replace("min-speedup=1.2x", "max-size=1GiB").replace("1k,4k,16k", "64,256");
        if command.contains("--builtin") || command.contains("--install") {
            project.pgoforge(&format!("{line} --help")).exits(0);
        } else {
            let finished = run(&line);
            assert!(finished.0.status.success(), "{command}: {}", finished.stderr());
        }
    }
}
