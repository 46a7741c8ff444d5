//! Which server a client shows a ticket to. A server names its own principal, and could name another's in order to
//! pass the ticket on.

use std::net::IpAddr;

use regex::Regex;

use crate::{Error, Principal, Target, default_realm, hosts};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedServer {
    /// The setting that `principal` comes from.
    pub key: &'static str,
    pub principal: Option<Principal>,
    /// Hadoop's `KEY.pattern`, a glob that admits other principals.
    pub pattern: Option<String>,
    /// For an address that a user has chosen. The principal's host must then be there, whatever the settings say.
    pub must_be_at_address: bool,
}

fn matches_glob(glob: &str, text: &str) -> bool {
    let translate = |character: char| match character {
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        '{' => "(?:".to_owned(),
        ',' if glob.contains('{') => "|".to_owned(),
        '}' => ")".to_owned(),
        '[' | ']' | '-' => character.to_string(),
        other => regex::escape(&other.to_string()),
    };
    let pattern: String = glob.chars().map(translate).collect();
    Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|pattern| pattern.is_match(text))
}

impl ExpectedServer {
    /// For a client that has no settings: any principal of the host that it has called.
    pub fn at_its_address() -> Self {
        Self { key: "its host", principal: None, pattern: Some("*".to_owned()), must_be_at_address: true }
    }

    /// For a server at `address` that calls itself `name/host`. It may wait for the resolver.
    pub fn target(&self, name: &str, host: &str, address: IpAddr) -> Result<Target, Error> {
        let refusal = || Error::OtherServer { offered: format!("{name}/{host}"), key: self.key };
        let mut offered: Principal = format!("{name}/{host}").parse().map_err(|_| refusal())?;
        if offered.realm.is_some() || self.must_be_at_address && !hosts::is_at(host, address) {
            return Err(refusal());
        }
        offered.realm = self.principal.as_ref().and_then(|principal| principal.realm.clone());
        let is_configured =
            |it: &Principal| it.covers(&offered) && (!it.is_for_any_host() || hosts::is_at(host, address));
        if self.principal.as_ref().is_some_and(is_configured) {
            return Target::principal(&offered);
        }
        let realm = offered.realm.map_or_else(default_realm, Ok)?;
        match &self.pattern {
            Some(glob) if matches_glob(glob, &format!("{name}/{host}@{realm}")) => {
                Target::service(name, host)
            }
            _ => Err(refusal()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_must_match_the_whole_principal() {
        let globs = ["*", "{nn,hdfs}/*@R", "n?/a.b@R", "nn", "nn/a.b", "nn/a?c@R", "{nn"];
        assert_eq!(
            globs.map(|glob| matches_glob(glob, "nn/a.b@R")),
            [true, true, true, false, false, false, false]
        );
    }
}
