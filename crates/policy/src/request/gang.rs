//! How an app asks for a gang.

use crate::config::GangConfig;
use crate::{Millis, Name};

pub const MAX_MEMBERS: u32 = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GangAsk {
    /// `None` is all that is asked for in the same call. Zero withdraws the gang.
    pub members: Option<u32>,
    pub timeout_seconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GangTagError {
    #[error("The tag {tag} needs seconds, as in {tag}=600.", tag = GangAsk::TIMEOUT_TAG)]
    NoSeconds,
    #[error("The tag {} needs the tag {}.", GangAsk::TIMEOUT_TAG, GangAsk::TAG)]
    TimeoutAlone,
    #[error("The tags {0} and {1} say the same thing twice. Keep one.")]
    Repeated(Name, Name),
    #[error("The tag {tag} must end in a whole number from 1 to {most}.")]
    BadNumber { tag: Name, most: u32 },
}

impl GangAsk {
    pub const TAG: &str = "heddle.gang";
    pub const TIMEOUT_TAG: &str = "heddle.gang-timeout";

    /// The tags are in lower case.
    pub(crate) fn from_tags(tags: &[Name]) -> Result<Option<Self>, GangTagError> {
        let members = number_in(tags, Self::TAG, MAX_MEMBERS)?;
        match (members, number_in(tags, Self::TIMEOUT_TAG, u32::MAX)?) {
            (_, Some(None)) => Err(GangTagError::NoSeconds),
            (None, Some(_)) => Err(GangTagError::TimeoutAlone),
            (_, timeout) => Ok(members.map(|members| Self { members, timeout_seconds: timeout.flatten() })),
        }
    }

    pub fn timeout(&self, config: &GangConfig) -> Millis {
        let own = self.timeout_seconds.map(|seconds| Millis::from(seconds) * 1000);
        own.unwrap_or(config.timeout).min(config.max_timeout)
    }
}

/// Whether there is a tag `name`, `name=N` or `name:N`, and its number.
fn number_in(tags: &[Name], name: &str, most: u32) -> Result<Option<Option<u32>>, GangTagError> {
    let mut found = tags.iter().filter_map(|tag| {
        let (key, value) = tag.split_once(['=', ':']).map_or((&**tag, None), |(key, it)| (key, Some(it)));
        (key.trim() == name).then_some((tag, value))
    });
    let Some((tag, value)) = found.next() else { return Ok(None) };
    if let Some((other, _)) = found.next() {
        return Err(GangTagError::Repeated(tag.clone(), other.clone()));
    }
    let number = |text: &str| text.trim().parse().ok().filter(|number| (1..=most).contains(number));
    let wrong = || GangTagError::BadNumber { tag: tag.clone(), most };
    value.map(|text| number(text).ok_or_else(wrong)).transpose().map(Some)
}

/// The scheduler's part of an ask for a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangUpdate {
    /// Place nothing until this many containers fit at once. `None` is all that is asked for now.
    Gather(Option<u32>),
    /// It runs already with this many, and may replace those that it loses.
    Keep(u32),
}

/// How an app will know the members of its gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GangMembers {
    pub members: u32,
    /// Their numbers are above this one.
    pub after: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tags: &[&str]) -> Result<Option<GangAsk>, GangTagError> {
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
            assert!(read(tags).unwrap_err().to_string().contains("heddle.gang"), "{tags:?}");
        }
    }
}
