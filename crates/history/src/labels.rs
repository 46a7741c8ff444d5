//! The names that an application's figures are filed under.

use heddle_actors::cluster::AppRecord;
use heddle_policy::Name;

/// A digit may be part of a name, as in `s3-sync`. This many are a date or a counter.
const LONG_NUMBER: usize = 4;

#[derive(Debug)]
pub(crate) struct Labels {
    pub user: Name,
    pub name: Name,
    pub job: Name,
    pub kind: Name,
    /// Joined by commas.
    pub tags: Name,
}

/// PostgreSQL takes no NUL, and no key over 2,700 bytes.
fn cut(text: &str, bytes: usize) -> Name {
    let text = text.replace('\0', "\u{fffd}");
    text[..text.floor_char_boundary(bytes)].into()
}

pub(crate) fn queue_label(path: &str) -> Name {
    cut(path, 600)
}

/// The name with `#` for each part that changes from run to run: a date, a time, a counter or a random id.
fn job_of(name: &str) -> String {
    let mut job = String::new();
    let mut rest = name;
    while let Some(letter) = rest.chars().next() {
        let is_word_start = !job.ends_with(|it: char| it.is_alphanumeric());
        let length = [number_length(rest), if is_word_start { random_id_length(rest) } else { 0 }]
            .into_iter()
            .max()
            .unwrap_or(0);
        job.push(if length > 0 { '#' } else { letter });
        rest = &rest[length.max(letter.len_utf8())..];
    }
    job
}

/// Digits and what joins them, as in `2024-05-01T20:00`.
fn number_length(text: &str) -> usize {
    let run =
        text.split(|it: char| !it.is_ascii_digit() && !"-_:./T ".contains(it)).next().unwrap_or_default();
    let run = run.trim_end_matches(|it: char| !it.is_ascii_digit());
    let is_long = run.starts_with(|it: char| it.is_ascii_digit())
        && run.bytes().filter(u8::is_ascii_digit).count() >= LONG_NUMBER;
    if is_long { run.len() } else { 0 }
}

fn random_id_length(text: &str) -> usize {
    let run = text
        .split(|it: char| !it.is_ascii_hexdigit() && it != '-')
        .next()
        .unwrap_or_default()
        .trim_end_matches('-');
    let first = run.split('-').next().unwrap_or_default();
    let is_whole = !text[run.len()..].starts_with(|it: char| it.is_alphanumeric());
    if first.len() >= 8 && is_whole && run.bytes().any(|it| it.is_ascii_digit()) { run.len() } else { 0 }
}

impl Labels {
    pub(crate) fn of(app: &AppRecord) -> Self {
        let (details, name) = (&app.details, cut(&app.details.name, 600));
        Self {
            user: cut(app.user(), 250),
            job: job_of(&name).into(),
            name,
            kind: cut(&details.kind, 100),
            tags: cut(&Vec::from_iter(details.tags.iter().map(|tag| tag.replace(',', ";"))).join(","), 1010),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_a_job_share_a_name_and_different_jobs_do_not() {
        for (name, job) in [
            ("etl 2024-05-01T20:00 daily", "etl # daily"),
            ("report_20240501", "report_#"),
            ("HIVE-0f8fad5b-d9cb-469f-a165-70867728950e", "HIVE-#"),
            ("s3-sync step 2 é", "s3-sync step 2 é"),
            ("feedface", "feedface"),
        ] {
            assert_eq!(job_of(name), job);
        }
    }
}
