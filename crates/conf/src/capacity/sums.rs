//! What must hold between a parent's capacities and its children's, in the legacy queue mode.

use std::collections::BTreeSet;

use heddle_policy::Resources;
use heddle_policy::config::{Amount, CapacityQueueSpec, NO_LABEL, ROOT};

use super::queue::QueueReader;
use super::queue_keys::QueueKeys;
use crate::reader::ConfReader;
use crate::report::{Problem, problem};
use crate::values;

/// Hadoop's tolerance for a sum of fractions.
const PRECISION: f32 = 0.0005;
/// The most children that a message lists.
const LISTED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Percent,
    Weight,
    Absolute,
}

/// A capacity of zero suits any mode.
fn mode(amount: Amount) -> Option<Mode> {
    match amount {
        Amount::Percent(percent) => (percent > 0.0).then_some(Mode::Percent),
        Amount::Weight(_) => Some(Mode::Weight),
        Amount::Absolute(_) | Amount::Vector(_) => Some(Mode::Absolute),
    }
}

fn modes(queue: &CapacityQueueSpec) -> impl Iterator<Item = Mode> {
    queue.capacities.values().filter_map(|on| mode(on.capacity))
}

fn key(reader: &ConfReader, queue: &CapacityQueueSpec, label: &str, setting: &str) -> String {
    QueueKeys::of(reader, queue.path.to_string()).label_key(label, setting)
}

fn on(label: &str) -> String {
    if label == NO_LABEL { String::new() } else { format!(" on the label {label}") }
}

pub(super) fn check_children(queues: &QueueReader<'_>, parent: &CapacityQueueSpec, may_be_zero: bool) {
    let reader = queues.reader;
    // A capacity that could not be read stands as 0, and a wrong sum would only repeat that error.
    let is_unread = |queue: &CapacityQueueSpec| {
        queue.capacities.keys().any(|label| reader.has_failed(&key(reader, queue, label, "capacity")))
    };
    if parent.children.iter().chain([parent]).any(is_unread) {
        return;
    }
    let list_key = key(reader, parent, NO_LABEL, "queues");
    let used: BTreeSet<Mode> = parent.children.iter().flat_map(modes).collect();
    if used.len() > 1 {
        let message = format!("The children of {} mix percentages, weights or amounts.", parent.path);
        let fix = "Use one form, or set yarn.scheduler.capacity.legacy-queue-mode.enabled to false.";
        return reader.error(&list_key, problem(message, fix));
    }
    let is_absolute = used.contains(&Mode::Absolute);
    if is_absolute != parent.absolute && &*parent.path != ROOT {
        let message =
            format!("Either {} and its children all have amounts as capacities, or none does.", parent.path);
        return reader.error(&list_key, problem(message, "Use one form for both."));
    }
    let labels: BTreeSet<&str> = parent
        .children
        .iter()
        .chain([parent])
        .flat_map(|queue| queue.capacities.keys())
        .map(|label| &**label)
        .collect();
    for label in labels {
        if is_absolute {
            check_amounts(queues, parent, label);
        } else if let Some(wrong) =
            check_percentages(parent, label, may_be_zero).filter(|_| !used.contains(&Mode::Weight))
        {
            let own_key = key(reader, parent, label, "capacity");
            let at = if label == NO_LABEL { &list_key } else { reader.first_set(&[&own_key, &list_key]) };
            if is_binding(reader, parent, label) { reader.error(at, wrong) } else { reader.warn(at, wrong) }
        }
    }
}

/// Hadoop checks a label's sum only where the parent names the label. Some versions let root give it 0.
fn is_binding(reader: &ConfReader, parent: &CapacityQueueSpec, label: &str) -> bool {
    let is_unused = parent.children.iter().all(|child| mode(child.on_label(label).capacity).is_none());
    let own = reader.properties.get(&key(reader, parent, label, "capacity"));
    let is_withheld = own.is_none_or(|text| values::float(&text).is_ok_and(|percent| percent <= 0.0));
    label == NO_LABEL || (parent.capacities.contains_key(label) && !(is_unused && is_withheld))
}

fn check_percentages(parent: &CapacityQueueSpec, label: &str, may_be_zero: bool) -> Option<Problem> {
    let fraction = |queue: &CapacityQueueSpec| queue.on_label(label).capacity.fraction();
    let sum: f32 = parent.children.iter().filter_map(fraction).sum();
    let own = if &*parent.path == ROOT { Some(1.0) } else { fraction(parent) };
    let (path, on) = (&parent.path, on(label));
    if (1.0 - sum).abs() <= PRECISION {
        let message = format!("{path} has no capacity{on}, but its children have some.");
        return (own == Some(0.0) && !may_be_zero)
            .then(|| problem(message, "Give it a capacity, or set theirs to 0."));
    }
    if sum <= PRECISION && (may_be_zero || own.is_none_or(|own| own <= PRECISION)) {
        return None;
    }
    let percent = |fraction: f32| (f64::from(fraction) * 1e6).round() / 1e4;
    let term =
        |child: &CapacityQueueSpec| format!("{} {}", child.name, percent(fraction(child).unwrap_or(0.0)));
    let terms: Vec<String> = parent.children.iter().take(LISTED).map(term).collect();
    let more = if parent.children.len() > LISTED { ", …" } else { "" };
    Some(problem(
        format!(
            "The capacities under {path}{on} add up to {}, not 100 ({}{more}).",
            percent(sum),
            terms.join(", ")
        ),
        format!(
            "{} {} in all.",
            if sum < 1.0 { "Raise them by" } else { "Lower them by" },
            percent((1.0 - sum).abs())
        ),
    ))
}

fn check_amounts(queues: &QueueReader<'_>, parent: &CapacityQueueSpec, label: &str) {
    let (reader, types) = (queues.reader, &queues.site.types);
    // There is no cluster yet, and each calculator has its own way to compare amounts without one.
    let exceeds = |one: Resources, other: Resources| {
        queues.config.calculator.on(&Resources::NONE).compare(&one, &other).is_gt()
    };
    let above = parent.on_label(label);
    let promised: Resources =
        parent.children.iter().filter_map(|child| child.on_label(label).capacity.absolute()).sum();
    if let Some(own) = above.capacity.absolute().filter(|&own| exceeds(promised, own)) {
        let (path, on, promised, own) = (&parent.path, on(label), types.show(promised), types.show(own));
        let message = format!("The children of {path} are promised {promised}{on}, but it has only {own}.");
        reader.error(&key(reader, parent, label, "capacity"), problem(message, "Raise it, or lower theirs."));
    }
    for child in &parent.children {
        let (own, ceiling) = (child.on_label(label), above.maximum.absolute());
        let refuse = |setting, pair: Option<(Resources, Resources)>, limit| {
            if let Some((amount, most)) = pair.filter(|&(amount, most)| exceeds(amount, most)) {
                let message = format!("{} is above {limit}, {}.", types.show(amount), types.show(most));
                reader
                    .error(&key(reader, child, label, setting), problem(message, "Lower it, or raise that."));
            }
        };
        refuse("maximum-capacity", own.maximum.absolute().zip(ceiling), "the parent's maximum");
        refuse(
            "capacity",
            own.capacity.absolute().zip(own.maximum.absolute().or(ceiling)),
            "the queue's maximum",
        );
    }
}

/// No queue may be guaranteed more of a partition than it may ever hold.
pub(super) fn check_maximums(reader: &ConfReader, root: &CapacityQueueSpec) {
    let mut ahead: Vec<_> = root.capacities.keys().map(|label| (root, &**label, 1.0, 1.0)).collect();
    while let Some((queue, label, above, ceiling)) = ahead.pop() {
        let own = queue.on_label(label);
        let Some(capacity) = own.capacity.fraction() else { continue };
        let (share, most) = (capacity * above, own.maximum.fraction().unwrap_or(1.0) * ceiling);
        if share > most {
            let (path, on, share, most) = (&queue.path, on(label), share * 100.0, most * 100.0);
            let message =
                format!("{path} is guaranteed {share:.2}% of the cluster{on}, but may hold only {most:.2}%.");
            let keys = ["maximum-capacity", "capacity"].map(|setting| key(reader, queue, label, setting));
            reader.error(
                reader.first_set(&[&keys[0], &keys[1]]),
                problem(message, "Raise its maximum, or lower its capacity."),
            );
        } else {
            ahead.extend(queue.children.iter().map(|child| (child, label, share, most)));
        }
    }
}
