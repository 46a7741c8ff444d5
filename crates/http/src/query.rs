//! The parameters of a request.

use std::fmt::Display;
use std::str::FromStr;

use crate::fault::Fault;

#[derive(Clone, Debug, Default)]
pub struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn parse(text: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(text).into_owned().collect())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// The first value that is not empty.
    pub fn one<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    /// Values may be repeated, or joined by commas.
    pub fn list<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Fault> {
        let bad = |_| Fault::bad_request(format!("{name} value must be a number, and not negative"));
        self.one(name).map(|text| text.trim().parse().map_err(bad)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, Fault> {
        Ok(self.choices(name, &[true, false])?.contains(&true))
    }

    pub fn choices<T: Copy + Display>(&self, name: &str, known: &[T]) -> Result<Vec<T>, Fault> {
        self.list(name).map(|text| choose(name, text, known)).collect()
    }
}

/// The one of `known` that `text` spells, in any letter case.
pub fn choose<T: Copy + Display>(what: &str, text: &str, known: &[T]) -> Result<T, Fault> {
    known.iter().copied().find(|choice| choice.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(
        || {
            let known = known.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
            Fault::bad_request(format!("Invalid {what} {text:.100} specified. It should be one of [{known}]"))
        },
    )
}
