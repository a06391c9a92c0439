//! What a C compiler does unasked, as flags that make another do the same.

/// A compiler's hardening and its way of linking, from its `macros` and from the commands in its `plan` for a program.
pub(super) fn habits(macros: &str, plan: &str) -> Vec<String> {
    let value = |name: &str| macros.lines().find_map(|line| line.strip_prefix(&format!("#define {name} ")));
    let words: Vec<_> = plan.split_whitespace().map(|word| word.trim_matches('"')).collect();
    let hardening =
        ["-fstack-protector", "-fstack-clash-protection", "-fcf-protection", "-mbranch-protection="];
    let for_linker =
        ["--as-needed", "--build-id", "--hash-style=", "--disable-new-dtags", "--enable-new-dtags"];
    let (mut habits, mut depth) = (std::collections::BTreeSet::new(), 0);
    for (word, next) in words.iter().zip(words.iter().skip(1)) {
        depth += i32::from(*word == "--push-state") - i32::from(*word == "--pop-state");
        if hardening.iter().any(|start| word.starts_with(start)) {
            habits.insert(word.to_string());
        } else if *word == "-z" {
            habits.insert(format!("-Wl,-z,{next}"));
        } else if depth == 0 && for_linker.iter().any(|start| word.starts_with(start)) {
            habits.insert(format!("-Wl,{word}"));
        }
    }
    habits.extend(value("_FORTIFY_SOURCE").map(|level| format!("-D_FORTIFY_SOURCE={level}")));
    habits.extend(
        value("__PIE__").is_none().then_some(["-fno-pie", "-no-pie"]).into_iter().flatten().map(String::from),
    );
    habits.into_iter().collect()
}

pub(super) fn standard(macros: &str) -> Option<String> {
    let version = macros.lines().find_map(|line| line.strip_prefix("#define __STDC_VERSION__ "))?;
    let names = [("2011", "11"), ("2017", "17"), ("2023", "2x")];
    names.iter().find(|(year, _)| version.starts_with(year)).map(|(_, name)| format!("-std=gnu{name}"))
}
