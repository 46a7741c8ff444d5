//! Text and numbers.

use heddle_policy::Name;

/// `None` for text with nothing in it.
pub fn some_text(text: &str) -> Option<Name> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Name::from)
}

/// Java counts in 32 bits where Heddle counts in 64.
pub fn count(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
