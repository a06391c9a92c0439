//! Crystal and Zig, through their bitcode.

use crate::fixture::*;

/// Its tuples are laid out by the alignment of 128-bit integers, which LLVM 18 changed.
const WIDE: &str = "rows = (1..500).map { |n| {n.to_u8!, n.to_i128 << 80} }\nputs rows.rotate(7).sum { |(_, wide)| wide >> 70 }\n";
const WIDE_ANSWER: &str = "128256000";

#[test]
fn crystal_goes_through_its_own_llvm_and_takes_collector_settings_that_the_user_can_overrule() {
    let project = Project::empty();
    project.write("shard.yml", "name: wide\nversion: 0.1.0\ntargets:\n  wide:\n    main: src/wide.cr\n");
    project.write("src/wide.cr", &format!("{WIDE}puts GC.stats.heap_size >> 20 if ARGV[0]? == \"heap\"\n"));
    project.append(
        "src/wide.cr",
        "puts File.read(\"/proc/self/smaps\").includes?(\" hg\") if ARGV[0]? == \"pages\"\n",
    );
    let args = "--train {bin} --set build.args=--no-debug --set 'optimize.collector=heap=64MiB divisor=1'";
    let record = project.run(args).published();
    assert!(record["tools"]["llvm-profdata"].as_str().unwrap().starts_with("14"));
    assert_eq!(project.sh("dist/bin/wide"), WIDE_ANSWER);
    let heap = |setting: &str| {
        project.sh(&format!("{setting} dist/bin/wide heap | tail -1")).parse::<u32>().unwrap()
    };
    assert!((64..70).contains(&heap("")));
    assert!(heap("GC_INITIAL_HEAP_SIZE=4M") < 8);
    assert!(heap("ulimit -v 200000;") < 32);
    let huge_pages = || project.sh("dist/bin/wide pages | tail -1");
    assert_eq!(huge_pages(), "false");
    project.run(&format!("{args} --set optimize.huge-pages=on")).published();
    assert_eq!(
        huge_pages(),
        std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists().to_string()
    );
}

#[test]
fn a_newer_llvm_that_would_change_the_data_layout_is_refused() {
    let project = Project::empty();
    project.write("main.cr", WIDE);
    let path = project.path_without(&["clang-14", "clang++-14"]);
    let _ = std::fs::remove_file(format!("{path}/clang"));
    let refused = project.with_env("PATH", path).run("--train {bin}").exits(3);
    refused
        .says("LLVM 22 would change its data layout")
        .says("apt-get install -y clang-14")
        .before_building();
}

#[test]
fn zig_is_optimized_through_its_bitcode_and_needs_no_new_library() {
    let project = Project::empty();
    project.write("build.zig", "");
    project.write(
        "src/main.zig",
        r#"
        const std = @import("std");
        noinline fn chain(start: u128) u32 {
            var n = start;
            var steps: u32 = 0;
            while (n != 1) : (steps += 1) n = if (n % 2 == 0) n / (std.os.argv.len + 1) else 3 * n + 1;
            return steps;
        }
        pub fn main() void {
            var best: u32 = 0;
            for (1..20000) |n| best = @max(best, chain(n));
            std.debug.print("longest={d}\n", .{best});
        }"#,
    );
    project.run("--train {bin}").exits(2).says("zig build-exe").says("-Mroot=src/main.zig");
    project.run("--train {bin} --set build.main=src/main.zig --bin app").published();
    assert_eq!(project.sh("dist/bin/app 2>&1"), ANSWER);
    assert!(!project.sh("readelf -d dist/bin/app").contains("NEEDED"));
    let pooled = "--train {bin} --set build.main=src/main.zig --bin app --set optimize.page-pool=on";
    project.run(pooled).exits(3).says("does not map memory through a shared libc");
    let allocates = "var best: u32 = 0; std.heap.page_allocator.free(std.heap.page_allocator.alloc(u8, 99) catch unreachable);";
    project.write("src/main.zig", &project.read("src/main.zig").replace("var best: u32 = 0;", allocates));
    project.run(&format!("{pooled} --set build.args=-lc")).published();
    assert!(project.sh("nm dist/bin/app").contains("__wrap_munmap"));
}

#[test]
fn zig_keeps_its_link_flags_or_refuses_them_before_building() {
    let project = Project::empty();
    project.write(
        "main.zig",
        r#"
        extern fn longest(limit: c_int) c_int;
        export fn shown() void {}
        export fn hidden() void {}
        pub fn main() void {
            @import("std").debug.print("longest={d}\n", .{longest(20000)});
        }"#,
    );
    project.write("exports.map", "APP_1 { global: shown; local: *; };\n");
    project.write("work.c", C_WORK);
    let libraries = project.sh(
        "mkdir ../lib; cc -shared -fPIC -Wl,-soname,libwork.so work.c -o ../lib/libwork.so; realpath ../lib",
    );
    let args = format!(
        "-lc -L{libraries} -lwork -fPIE --stack 33554432 -rdynamic --version-script exports.map -z lazy -z origin \
         --export=hidden -fstrip --build-id=0xfeedbeef --disable-new-dtags -rpath /opt/first"
    );
    let recipe = |args: &str| {
        let args: Vec<_> = args.split(' ').collect();
        project.write("pgoforge.toml", &format!("[build]\nmain = 'main.zig'\nargs = {args:?}\n"));
    };
    for (refused, named) in
        [("-T app.ld", "`-T`"), ("-fentry=begin", "`-fentry=begin`"), ("-fPIE", "add `-lc`")]
    {
        recipe(refused);
        project.run("--train {bin}").exits(2).says(named).before_building();
    }
    recipe(&args);
    project.run("--train {bin}").published();
    project.sh(&format!("{} build-exe main.zig -OReleaseFast {args} -femit-bin=../own", zig()));
    let facts = |file: &str| {
        project.sh(&format!(
            "{file} 2>&1; readelf -lW {file} | awk '/GNU_STACK/ {{ print $6, $7 }}'; readelf -n {file} | grep 'Build ID'
             readelf -d {file} | grep 'PATH\\|FLAGS'; readelf -S {file} | grep -c symtab || true
             nm -D --defined-only {file} | awk '$2 == \"T\" {{ print $3 }}'"
        ))
    };
    let own = facts("../own");
    assert!(own.contains("0x2000000 RW") && own.contains("shown"), "{own}");
    assert_eq!(facts("dist/bin/main"), own);
}
