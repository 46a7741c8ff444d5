#!/bin/sh
# Plants faults in the source, one at a time, and requires the fault simulation to catch each.
set -eu
cd "$(dirname "$0")/.."
kept=$(mktemp)
log=$(mktemp)
file=
trap '[ -z "$file" ] || cp "$kept" "$file"; rm -f "$kept" "$log"' EXIT
trap 'exit 130' INT TERM

# plant WHAT FILE SED-SCRIPT
plant() {
    cp "$2" "$kept"
    file=$2
    sed -i "$3" "$file"
    if cmp -s "$kept" "$file"; then
        echo "$file no longer has the line for: $1"
        exit 1
    fi
    cargo test --quiet -p heddle-store --test suite --no-run 2>"$log" || { cat "$log"; exit 1; }
    if cargo test --quiet -p heddle-store --test suite faults::the_audit_passes >"$log" 2>&1; then
        echo "MISSED: $1"
        exit 1
    fi
    echo "caught: $1"
    grep -A1 'panicked at' "$log" | grep -v -e 'panicked at' -e '^--' | head -n 2 | sed 's/^/    /'
    cp "$kept" "$file"
    file=
}

plant "a kill is in force before it is on disk" actors/src/app/changes.rs \
    's/is_stored: self.context.shared.journal.is_none()/is_stored: true/'
plant "refused labels stay in the store" actors/src/cluster/storing.rs \
    's/inspect_err(|_| journal.write(old))/inspect_err(|_| drop(old))/'
plant "an AM is not told of tasks on a node that never returns" crates/policy/src/lifecycle/node/rm_node/recovery.rs \
    's/awaited.tasks.into_iter()/awaited.tasks.into_iter().take(0)/'
plant "a silent node is granted work" crates/policy/src/node.rs \
    's/ && !self.is_silent//'
plant "tokens do not follow the wall clock" actors/src/cluster/mod.rs \
    's/self.wall().saturating_add/self.now().saturating_add/'
plant "the scheduler is not told of containers that outlast a restart" crates/policy/src/lifecycle/node/rm_node/recovery.rs \
    's/NodeChange::Adopt(recorded)/NodeChange::Adopt(Vec::new())/'
plant "a node forgets a finished container before its AM has heard" crates/policy/src/lifecycle/node/unconfirmed.rs \
    's/REPLIES_TO_CONFIRM: u64 = 3/REPLIES_TO_CONFIRM: u64 = 0/'
