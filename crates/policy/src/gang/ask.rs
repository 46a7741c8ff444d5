//! How an app asks for a gang, and the settings that bound it.

use crate::{Millis, Name};

pub const MAX_MEMBERS: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GangConfig {
    /// For a gang that names none.
    pub timeout: Millis,
    pub max_timeout: Millis,
    /// Apps whose lifetime ends within this time may use what is held for gangs.
    pub backfill: Millis,
}

impl Default for GangConfig {
    fn default() -> Self {
        Self { timeout: 900_000, max_timeout: 86_400_000, backfill: 60_000 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GangAsk {
    /// `None` is all that is asked for in the same call. Zero withdraws the gang.
    pub members: Option<u32>,
    pub timeout_seconds: Option<u32>,
}

impl GangAsk {
    pub const TAG: &str = "heddle.gang";
    pub const TIMEOUT_TAG: &str = "heddle.gang-timeout";

    /// The tags are in lower case.
    pub fn from_tags(tags: &[Name]) -> Result<Option<Self>, String> {
        let members = number_in(tags, Self::TAG, MAX_MEMBERS)?;
        match (members, number_in(tags, Self::TIMEOUT_TAG, u32::MAX)?) {
            (_, Some(None)) => Err(format!("The tag {0} needs seconds, as in {0}=600.", Self::TIMEOUT_TAG)),
            (None, Some(_)) => Err(format!("The tag {} needs the tag {}.", Self::TIMEOUT_TAG, Self::TAG)),
            (_, timeout) => Ok(members.map(|members| Self { members, timeout_seconds: timeout.flatten() })),
        }
    }

    pub fn timeout(&self, config: &GangConfig) -> Millis {
        let own = self.timeout_seconds.map(|seconds| Millis::from(seconds) * 1000);
        own.unwrap_or(config.timeout).min(config.max_timeout)
    }
}

/// Whether there is a tag `name`, `name=N` or `name:N`, and its number.
fn number_in(tags: &[Name], name: &str, most: u32) -> Result<Option<Option<u32>>, String> {
    let mut found = tags.iter().filter_map(|tag| {
        let (key, value) = tag.split_once(['=', ':']).map_or((&**tag, None), |(key, it)| (key, Some(it)));
        (key.trim() == name).then_some((tag, value))
    });
    let Some((tag, value)) = found.next() else { return Ok(None) };
    if let Some((other, _)) = found.next() {
        return Err(format!("The tags {tag} and {other} say the same thing twice. Keep one."));
    }
    let number = |text: &str| text.trim().parse().ok().filter(|number| (1..=most).contains(number));
    let wrong = || format!("The tag {tag} must end in a whole number from 1 to {most}.");
    value.map(|text| number(text).ok_or_else(wrong)).transpose().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tags: &[&str]) -> Result<Option<GangAsk>, String> {
        GangAsk::from_tags(&tags.iter().map(|&tag| tag.into()).collect::<Vec<_>>())
    }

    #[test]
    fn tags_name_a_gang_its_size_and_its_timeout() {
        assert_eq!(read(&["nightly", "heddle.gangster"]), Ok(None));
        assert_eq!(read(&["heddle.gang"]), Ok(Some(GangAsk::default())));
        let six = GangAsk { members: Some(6), timeout_seconds: Some(30) };
        assert_eq!(read(&["heddle.gang = 6", "heddle.gang-timeout:30"]), Ok(Some(six)));
    }

    #[test]
    fn a_tag_that_cannot_be_meant_is_named() {
        for tags in [
            &["heddle.gang=six"][..],
            &["heddle.gang=0"],
            &["heddle.gang=100001"],
            &["heddle.gang=2", "heddle.gang=3"],
            &["heddle.gang-timeout=5"],
            &["heddle.gang", "heddle.gang-timeout"],
        ] {
            assert!(read(tags).unwrap_err().contains("heddle.gang"), "{tags:?}");
        }
    }
}
