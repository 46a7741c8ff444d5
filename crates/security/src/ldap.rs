//! A user's groups from a directory, under the keys of Hadoop's `LdapGroupsMapping`. Every call blocks.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use heddle_conf::key_stores::Authorities;
use heddle_conf::security::{LdapSettings, LetterCase};
use heddle_policy::Name;
use ldap3::{LdapConn, LdapConnSettings, LdapError, Scope, SearchEntry, ldap_escape};

use crate::{key_store, tls};

const INVALID_CREDENTIALS: u32 = 49;
/// Stands for the user's own name in the directory, among the arguments of a filter.
const USER_DN: &str = "userDN";

pub struct Ldap {
    settings: LdapSettings,
    /// The server that answered last, or that comes after one that did not.
    first: AtomicUsize,
}

fn values<'a>(entry: &'a SearchEntry, attribute: &str) -> &'a [String] {
    entry
        .attrs
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(attribute))
        .map_or(&[], |(_, values)| values)
}

/// Puts each argument, as text, in place of its `{N}`.
fn filled(filter: &str, arguments: &[&str]) -> String {
    let mut parts = filter.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let argument = part
            .split_once('}')
            .and_then(|(number, rest)| Some((*arguments.get(number.parse::<usize>().ok()?)?, rest)));
        text += &argument.map_or_else(
            || format!("{{{part}"),
            |(argument, rest)| format!("{}{rest}", ldap_escape(argument)),
        );
    }
    text
}

/// The value that a distinguished name begins with, if that is of this attribute.
fn leading_value(name: &str, attribute: &str) -> Option<String> {
    let (_, rest) = name.split_once('=').filter(|(kind, _)| kind.trim().eq_ignore_ascii_case(attribute))?;
    let (mut value, mut rest) = (Vec::new(), rest.as_bytes());
    loop {
        let hex = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let (byte, length) = match rest {
            [] | [b',' | b'+', ..] => return String::from_utf8(value).ok(),
            [b'\\', quoted, ..] => rest.get(1..3).and_then(hex).map_or((*quoted, 2), |byte| (byte, 3)),
            [byte, ..] => (*byte, 1),
        };
        value.push(byte);
        rest = &rest[length..];
    }
}

impl Ldap {
    pub fn new(settings: LdapSettings) -> Self {
        Self { settings, first: AtomicUsize::new(0) }
    }

    /// Each server is tried once.
    pub fn groups_of(&self, user: &str) -> io::Result<Vec<Name>> {
        let (urls, first) = (&self.settings.urls, self.first.load(Ordering::Relaxed));
        let mut outcome = Ok(Vec::new());
        for number in (first..first + urls.len()).map(|number| number % urls.len()) {
            outcome = self.connect(&urls[number]).and_then(|mut directory| self.find(&mut directory, user));
            let Err(cause) = &outcome else { break };
            tracing::warn!(url = urls[number], %cause, "cannot read groups from LDAP");
            self.first.store((number + 1) % urls.len(), Ordering::Relaxed);
        }
        let convert = |group: String| match self.settings.case {
            LetterCase::Kept => group,
            LetterCase::Lower => group.to_lowercase(),
            LetterCase::Upper => group.to_uppercase(),
        };
        Ok(outcome?.into_iter().map(convert).map(Name::from).collect())
    }

    fn connect(&self, url: &str) -> Result<LdapConn, LdapError> {
        let mut options = LdapConnSettings::new().set_conn_timeout(self.settings.connect_timeout);
        if url.starts_with("ldaps:") {
            let authorities =
                self.settings.trust_store.clone().map(Authorities::TrustStore).unwrap_or_default();
            options = options.set_config(Arc::new(tls::stream_client(&authorities, None)?));
        }
        let (mut directory, mut refusal) = (LdapConn::with_settings(options, url)?, None);
        for (user, password) in &self.settings.logins {
            let result = directory
                .with_timeout(self.settings.search_timeout)
                .simple_bind(user, &key_store::password(password)?)?;
            if result.rc != INVALID_CREDENTIALS {
                return result.success().map(|_| directory);
            }
            refusal = Some(result.into());
        }
        refusal.map_or(Ok(directory), Err)
    }

    fn search(
        &self,
        directory: &mut LdapConn,
        base: &str,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Vec<SearchEntry>, LdapError> {
        let found = directory.with_timeout(self.settings.search_timeout).search(
            base,
            Scope::Subtree,
            filter,
            attributes,
        )?;
        Ok(found
            .success()?
            .0
            .into_iter()
            .filter(|it| !it.is_ref() && !it.is_intermediate())
            .map(SearchEntry::construct)
            .collect())
    }

    fn is_posix(&self) -> bool {
        self.settings.group_filter.contains("posixGroup")
            && self.settings.user_filter.contains("posixAccount")
    }

    fn members_filter(&self, members: &[String]) -> String {
        let LdapSettings { group_filter, member_attribute, .. } = &self.settings;
        let any: String =
            members.iter().map(|name| format!("({member_attribute}={})", ldap_escape(name))).collect();
        format!("(&{group_filter}(|{any}))")
    }

    /// Finds the groups that the user is a direct member of.
    fn filter_for(&self, user: &SearchEntry) -> String {
        let LdapSettings {
            group_filter,
            group_filter_arguments,
            member_attribute,
            uid_attribute,
            gid_attribute,
            ..
        } = &self.settings;
        let value = |name: &String| {
            if name == USER_DN { &*user.dn } else { values(user, name).first().map_or("", String::as_str) }
        };
        if !group_filter_arguments.is_empty() {
            filled(group_filter, &Vec::from_iter(group_filter_arguments.iter().map(value)))
        } else if self.is_posix() {
            let either = format!("(&{group_filter}(|({gid_attribute}={{0}})({member_attribute}={{1}})))");
            filled(&either, &[value(gid_attribute), value(uid_attribute)])
        } else {
            self.members_filter(std::slice::from_ref(&user.dn))
        }
    }

    fn find(&self, directory: &mut LdapConn, user: &str) -> Result<Vec<String>, LdapError> {
        let settings @ LdapSettings { name_attribute, member_of_attribute, .. } = &self.settings;
        let wanted =
            [&settings.uid_attribute, &settings.gid_attribute].into_iter().chain(member_of_attribute);
        let wanted: Vec<_> = wanted.chain(&settings.group_filter_arguments).map(String::as_str).collect();
        let users =
            self.search(directory, &settings.user_base, &filled(&settings.user_filter, &[user]), &wanted)?;
        let Some(user) = users.first() else { return Ok(Vec::new()) };
        let listed = member_of_attribute.iter().flat_map(|attribute| values(user, attribute));
        let mut groups: Vec<_> = listed.filter_map(|name| leading_value(name, name_attribute)).collect();
        if !groups.is_empty() && settings.hierarchy_levels == 0 {
            return Ok(groups);
        }
        groups.clear();
        let (mut filter, mut seen) = (self.filter_for(user), HashSet::new());
        for _ in 0..=if self.is_posix() { 0 } else { settings.hierarchy_levels } {
            let mut found = self.search(directory, &settings.group_base, &filter, &[name_attribute])?;
            found.retain(|group| seen.insert(group.dn.clone()));
            if found.is_empty() {
                break;
            }
            groups.extend(found.iter().filter_map(|group| values(group, name_attribute).first().cloned()));
            filter = self.members_filter(&Vec::from_iter(found.into_iter().map(|group| group.dn)));
        }
        Ok(groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_stays_text_in_a_filter() {
        assert_eq!(
            filled("(&(uid={0})(a={1})(b={x}))", &["*)({1}", "é"]),
            r"(&(uid=\2a\29\28{1})(a=é)(b={x}))"
        );
    }

    #[test]
    fn a_group_is_named_by_the_start_of_its_distinguished_name() {
        let names = [r"CN=R\2c D,DC=x", r"cn=a\,b", "ou=a,cn=b"].map(|name| leading_value(name, "cn"));
        assert_eq!(names.each_ref().map(Option::as_deref), [Some("R, D"), Some("a,b"), None]);
    }
}
