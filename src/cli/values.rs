//! Values on the command line that several commands take, and what is said of one that cannot be read.

use heddle_actors::cluster::AppState;

/// Clap puts the option and the value before the message.
#[derive(Debug, thiserror::Error)]
pub enum BadValue {
    #[error("give a second or more, as in 90, 90s, 10m or 2h")]
    Seconds,
    #[error("write it as HOST:PORT, http://HOST:PORT or https://HOST:PORT")]
    Url,
    #[error("write {0:?} as NAME or NAME(exclusive=false)")]
    Label(String),
    #[error("no label is given")]
    NoLabel,
    #[error("give an attempt's number, -1 or ALL")]
    Attempt,
    #[error("a state is one of ALL, {}", Vec::from_iter(AppState::ALL.iter().map(|state| state.name())).join(", "))]
    AppState,
    #[error("write it as NAME=VALUE, with letters, digits and _ in the name")]
    Variable,
}

/// A bare number is seconds.
pub fn read_seconds(text: &str) -> Result<u32, BadValue> {
    let spelt = || humantime::parse_duration(text.trim()).ok()?.as_secs().try_into().ok();
    let seconds = text.trim().parse().ok().or_else(spelt);
    seconds.filter(|&seconds| seconds > 0).ok_or(BadValue::Seconds)
}
