// Maps as records, dictionaries and objects with methods.

fn account(id) {
    #{
        id: id,
        owner: #{ name: `user${id}`, region: ["north", "south", "east"][id % 3] },
        balance: 100,
        history: [],
        describe: || `${this.owner.name}: ${this.balance}`,
    }
}

fn deposit(amount) {
    this.balance += amount;
    this.history.push(#{ kind: "in", amount: amount });
}

fn withdraw(amount) {
    if amount > this.balance { return false; }
    this.balance -= amount;
    this.history.push(#{ kind: "out", amount: amount });
    true
}

let accounts = [];
for id in 0..60 { accounts.push(account(id)); }

let refused = 0;
for turn in 0..2500 {
    let amount = turn * 13 % 90;
    if accounts[turn * 7 % 60].withdraw(amount) {
        accounts[turn * turn % 59].deposit(amount);
    } else {
        refused += 1;
    }
}

let regions = #{};
for holder in accounts {
    let key = holder.owner.region;
    if key !in regions { regions[key] = #{ moved: 0, entries: 0 }; }
    for entry in holder.history {
        regions[key].moved += if entry.kind == "in" { entry.amount } else { -entry.amount };
        regions[key].entries += entry.extra?.count ?? 1;
    }
}

for key in regions.keys() { print(`${key}: ${regions[key].to_json()}`); }
accounts.sort(|a, b| (b.balance - a.balance) * 100 + a.id - b.id);
print(`${accounts[0].describe()}, ${refused} refused`);
