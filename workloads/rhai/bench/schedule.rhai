// Plans a project: orders tasks by what they need, hands them to workers and prints a chart.

const WORKERS = 4;
const STAGES = ["design", "build", "review", "ship"];

fn make_tasks(parts) {
    let tasks = #{};
    for part in 0..parts {
        for (stage, depth) in global::STAGES {
            let needs = [];
            if depth > 0 { needs += `${global::STAGES[depth - 1]}-${part}`; }
            if depth == 1 && part > 0 { needs += `build-${part / 2}`; }
            tasks[`${stage}-${part}`] = #{ hours: 1 + (part * 5 + depth * 3) % 7, needs: needs, unlocks: [] };
        }
    }
    for name in tasks.keys() {
        let needs = tasks[name].needs;
        tasks[name].waiting = needs.len();
        for need in needs { tasks[need].unlocks.push(name); }
    }
    tasks
}

fn earliest_free() {
    let best = 0;
    for (worker, i) in this {
        if worker.free_at < this[best].free_at { best = i; }
    }
    best
}

fn bar(start, hours) {
    let text = "";
    text.pad(start / 8, ' ');
    text.pad(text.len() + hours, '#');
    text
}

let tasks = make_tasks(100);
let workers = [];
workers.pad(WORKERS, #{ free_at: 0, done: [] });

let ready = tasks.keys().filter(|name| name.starts_with("design"));
while !ready.is_empty() {
    let name = ready.shift();
    let task = tasks[name];
    let who = workers.earliest_free();

    let start = workers[who].free_at;
    for need in task.needs { start = max(start, tasks[need].end); }
    tasks[name].end = start + task.hours;
    workers[who].free_at = start + task.hours;
    workers[who].done.push(#{ name: name, start: start, hours: task.hours });

    for next in task.unlocks {
        tasks[next].waiting -= 1;
        if tasks[next].waiting == 0 { ready.push(next); }
    }
}

for (worker, i) in workers {
    let busy = worker.done.reduce(|sum, job| sum + job.hours, 0);
    print(`worker ${i + 1}: ${worker.done.len()} tasks, ${busy * 100 / worker.free_at}% busy`);
    for job in worker.done {
        let label = job.name;
        label.pad(12, ' ');
        print(`  ${label}|${bar(job.start, job.hours)}`);
    }
}
