//! Six small kernels. The argument names one, which prints its own time and its result.
//! It keeps to the part of the language that is the same from Zig 0.8 to 0.15.
const std = @import("std");

var timer: std.time.Timer = undefined;

fn report(result: anytype) void {
    const micros = timer.read() / 1000;
    std.debug.print("ms={}.{:0>3}\ntotal={d}\n", .{ micros / 1000, micros % 1000, result });
}

fn add(values: []const f32) f64 {
    var sum: f64 = 0;
    for (values) |value| sum += value;
    return sum;
}

fn floatSum() !void {
    const values = try std.heap.page_allocator.alloc(f32, 20_000_000);
    for (values) |*value| value.* = 0.5;
    timer.reset();
    report(add(values));
}

fn integerLoops(one: u64) u64 {
    var sum: u64 = 0;
    var row = one;
    while (row < 3000) : (row += 1) {
        var column: u64 = 1;
        while (column < 3000) : (column += 1) sum += ((row * column) % 1009) ^ (column >> 3);
    }
    return sum;
}

fn branches(one: u64) u64 {
    var sum: u64 = 0;
    var first = one;
    while (first < 100_000) : (first += 1) {
        var n = first;
        while (n != 1) : (sum += 1) n = if (n % 2 == 1) 3 * n + 1 else n / 2;
    }
    return sum;
}

fn paths(across: u64, down: u64) u64 {
    return if (across == 0 or down == 0) 1 else paths(across - 1, down) + paths(across, down - 1);
}

const Node = struct { left: ?*Node, right: ?*Node };

// The standard allocators differ too much between releases, so nodes come from a free list over pages.
var spare: ?*Node = null;

fn grow(depth: u64) anyerror!*Node {
    if (spare == null) {
        for (try std.heap.page_allocator.alloc(Node, 1024)) |*fresh| {
            fresh.left = spare;
            spare = fresh;
        }
    }
    const node = spare.?;
    spare = node.left;
    node.* = Node{ .left = null, .right = null };
    if (depth > 0) {
        node.left = try grow(depth - 1);
        node.right = try grow(depth - 1);
    }
    return node;
}

fn fell(tree: ?*Node) u64 {
    const node = tree orelse return 0;
    const count = 1 + fell(node.left) + fell(node.right);
    node.left = spare;
    spare = node;
    return count;
}

fn allocation(one: u64) !u64 {
    var sum: u64 = 0;
    var round: u32 = 0;
    while (round < 100) : (round += 1) sum += fell(try grow(12 + one));
    return sum;
}

fn strings(one: u64) !u64 {
    var state = one;
    var sum: u64 = 0;
    var round: u32 = 0;
    while (round < 400_000) : (round += 1) {
        var buffer: [32]u8 = undefined;
        state = state *% 6364136223846793005 +% 1442695040888963407;
        const text = try std.fmt.bufPrint(&buffer, "key-{}", .{state >> 33});
        sum += text.len;
        if (std.mem.indexOf(u8, text, "42") != null) sum += 100;
    }
    return sum;
}

fn asks(name: []const u8) bool {
    return std.os.argv.len == 2 and std.mem.eql(u8, std.mem.span(std.os.argv[1]), name);
}

pub fn main() !void {
    // A 1 that the compiler cannot see keeps it from working the result out.
    const one: u64 = std.os.argv.len - 1;
    timer = try std.time.Timer.start();
    if (asks("float-sum")) return floatSum();
    if (asks("integer-loops")) return report(integerLoops(one));
    if (asks("branches")) return report(branches(one));
    if (asks("calls")) return report(paths(12 + one, 13));
    if (asks("allocation")) return report(try allocation(one));
    if (asks("strings")) return report(try strings(one));
    return error.NoSuchKernel;
}
