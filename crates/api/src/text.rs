//! How amounts, spans and times read on the web page and in the terminal.

use std::collections::HashMap;

use heddle_policy::Millis;
use heddle_policy::config::{parent_path, short_name};
use heddle_policy::lifecycle::exit;

/// Hadoop's name for the nodes that carry no label.
pub const DEFAULT_PARTITION: &str = "<DEFAULT_PARTITION>";

/// `512 MiB`, `1.5 GiB`, `312 TiB`.
pub fn memory(mb: i64) -> String {
    const UNITS: [&str; 5] = ["MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = (mb.unsigned_abs().max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let figure = mb as f64 / 1024_f64.powi(power as i32);
    let figure = if figure < 100.0 { (figure * 10.0).round() / 10.0 } else { figure.round() };
    if mb == 0 { "0".to_owned() } else { format!("{figure} {}", UNITS[power]) }
}

/// ` on label gpu`, or nothing for the nodes that carry none.
pub fn on_label(label: &str) -> String {
    if label.is_empty() { String::new() } else { format!(" on label {label}") }
}

/// The two largest units: `45s`, `3m 20s`, `2d 4h`.
pub fn span(millis: Millis) -> String {
    let seconds = millis / 1000;
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// So many seconds, as hours: `0.03`, `12.5`, `1,200`.
pub fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        0.0 => "0".to_owned(),
        hours @ ..10.0 => format!("{hours:.2}"),
        hours @ ..100.0 => format!("{hours:.1}"),
        hours => grouped(hours.round() as i64),
    }
}

/// `2024-05-01 12:00:00 UTC`.
pub fn moment(at: Millis) -> String {
    format!("{:.19} UTC", crate::time::iso8601(at).replace('T', " "))
}

/// Completes "The container …".
pub fn exit_status(status: i32) -> String {
    let code = |meaning: &str| format!("exited with code {status}{meaning}");
    match status {
        exit::SUCCESS => "ended without an error".into(),
        exit::OVER_PHYSICAL_MEMORY => {
            "ran out of memory: it used more than it had asked for, so ask for a larger one".into()
        }
        exit::OVER_VIRTUAL_MEMORY => "ran out of virtual memory (yarn.nodemanager.vmem-pmem-ratio)".into(),
        exit::ABORTED => "was given back, expired, or was lost with its node".into(),
        exit::DISKS_FAILED => "had no usable disk".into(),
        exit::PREEMPTED => "was preempted".into(),
        exit::KILLED_BY_AM | exit::KILLED_BY_RM | exit::KILLED_AFTER_APP => "was stopped".into(),
        exit::NONE => "could not be launched".into(),
        126 => code(", which means that its command could not be run"),
        127 => code(", which means that its command was not found"),
        134 => code(", which means that it aborted (SIGABRT)"),
        137 => code(", which means that it was killed (SIGKILL), often by the kernel for lack of memory"),
        139 => code(", which means that it crashed (SIGSEGV)"),
        143 => code(", which means that it was told to stop (SIGTERM)"),
        _ => code(""),
    }
}

/// `1 node`, `5,000 nodes`.
pub fn counted(count: impl TryInto<i64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(i64::MAX);
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `12,345`.
pub fn grouped(count: impl TryInto<i64>) -> String {
    match count.try_into().unwrap_or(i64::MAX) {
        count @ 1000.. => format!("{},{:03}", grouped(count / 1000), count % 1000),
        count => count.to_string(),
    }
}

/// Text that can neither command a terminal nor start a line, nor turn the line's direction.
pub fn plain(text: &str) -> String {
    let is_unsafe = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unsafe(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// Each queue's name behind the lines that join it to its parent. Parents come before their children.
pub fn branches<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let last_child: HashMap<_, _> = paths.clone().map(|path| (parent_path(path), path)).collect();
    let mut indents: HashMap<&str, String> = HashMap::new();
    let branch = |path: &'a str| {
        let (parent, name) = (parent_path(path), short_name(path));
        let (branch, indent) = match parent.and_then(|parent| indents.get(parent)) {
            Some(above) if last_child[&parent] == path => {
                (format!("{above}└─ {name}"), format!("{above}   "))
            }
            Some(above) => (format!("{above}├─ {name}"), format!("{above}│  ")),
            None => (path.to_owned(), String::new()),
        };
        indents.insert(path, indent);
        branch
    };
    paths.map(branch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_at_a_glance() {
        assert_eq!(
            [0, 512, 1536, 204_900, 327_680_000].map(memory),
            ["0", "512 MiB", "1.5 GiB", "200 GiB", "313 TiB"]
        );
        assert_eq!([999, 200_000, 3_660_000, 187_200_000].map(span), ["0s", "3m 20s", "1h 1m", "2d 4h"]);
        assert_eq!([1, 1_005_000].map(|count| counted(count, "node")), ["1 node", "1,005,000 nodes"]);
        assert_eq!(moment(1_714_564_800_250), "2024-05-01 12:00:00 UTC");
    }
}
