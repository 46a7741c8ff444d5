//! Guesses at what a misspelt word was meant to be.

/// The nearest word within one or two edits. Case, and `-`, `_` or `.` for one another, are free.
pub(super) fn did_you_mean<'a>(written: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let max_edits = if written.len() < 9 { 1 } else { 2 };
    // An edit brings in at most one new kind of character and drops another, which rules out most words cheaply.
    let own = alphabet(written);
    let is_similar = |word: &&str| {
        word.len().abs_diff(written.len()) <= max_edits
            && (alphabet(word) ^ own).count_ones() as usize <= 2 * max_edits
    };
    let distance = |word: &str| strsim::osa_distance(&plain(written), &plain(word));
    let scored = words.into_iter().filter(is_similar).map(|word| (distance(word), word));
    scored.min().filter(|(distance, _)| *distance <= max_edits).map(|(_, word)| word)
}

fn plain(word: &str) -> String {
    word.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// A bit for each letter and digit in the word.
fn alphabet(word: &str) -> u64 {
    word.chars().filter_map(|c| c.to_digit(36)).fold(0, |bits, digit| bits | 1 << digit)
}

/// The fix for a word that must be one of a few.
pub(super) fn one_of(written: &str, words: &[&str]) -> String {
    match did_you_mean(written, words.iter().copied()) {
        Some(meant) => format!("Write {meant}."),
        None => format!("Use one of: {}.", words.join(", ")),
    }
}
