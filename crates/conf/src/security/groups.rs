//! Where users' groups come from.

use std::path::PathBuf;
use std::time::Duration;

use heddle_policy::Millis;

use crate::hadoop_keys;
use crate::key_stores::{KeyStore, Password};
use crate::reader::ConfReader;
use crate::report::{problem, quoted};
use crate::values::{self, class_name};

const MAPPING: &str = "hadoop.security.group.mapping";
const OTHER_MAPPINGS: &str = "Groups from a Java class";

#[derive(Clone, Debug)]
pub struct GroupSettings {
    pub providers: Vec<GroupProvider>,
    /// Otherwise the first provider that knows the user counts.
    pub are_combined: bool,
    pub remembered_for: Millis,
    /// For a user without groups, and for a lookup that failed.
    pub none_remembered_for: Millis,
}

#[derive(Clone, Debug)]
pub enum GroupProvider {
    System,
    Ldap(Box<LdapSettings>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LetterCase {
    Kept,
    Lower,
    Upper,
}

#[derive(Clone, Debug)]
pub struct LdapSettings {
    pub urls: Vec<String>,
    pub trust_store: Option<KeyStore>,
    /// Each is tried in turn. Without any, the directory is read anonymously.
    pub logins: Vec<(String, Password)>,
    pub user_base: String,
    pub group_base: String,
    /// `{0}` stands for the user.
    pub user_filter: String,
    pub group_filter: String,
    /// The user's attributes that `{0}`, `{1}` and so on stand for in `group_filter`, if it has any.
    pub group_filter_arguments: Vec<String>,
    pub member_of_attribute: Option<String>,
    pub member_attribute: String,
    pub name_attribute: String,
    pub uid_attribute: String,
    pub gid_attribute: String,
    pub hierarchy_levels: u32,
    pub connect_timeout: Duration,
    pub search_timeout: Duration,
    pub case: LetterCase,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            providers: vec![GroupProvider::System],
            are_combined: true,
            remembered_for: 300_000,
            none_remembered_for: 30_000,
        }
    }
}

impl GroupSettings {
    pub(super) fn read(reader: &ConfReader) -> Self {
        let default = Self::default();
        let is_composite =
            reader.word(MAPPING).is_some_and(|class| class_name(&class) == "CompositeGroupsMapping");
        let named = reader.list(&format!("{MAPPING}.providers")).into_iter();
        let keys = if is_composite {
            named.map(|name| format!("{MAPPING}.provider.{name}")).collect()
        } else {
            vec![MAPPING.to_owned()]
        };
        let millis = |setting, default| {
            let seconds = reader.long(&format!("hadoop.security.groups.{setting}.secs"));
            seconds.map_or(default, |seconds| (seconds.max(0) as Millis).saturating_mul(1000))
        };
        Self {
            providers: keys.iter().filter_map(|key| provider(reader, key)).collect(),
            are_combined: reader.flag(&format!("{MAPPING}.providers.combined"), true),
            remembered_for: millis("cache", default.remembered_for),
            none_remembered_for: millis("negative-cache", default.none_remembered_for),
        }
    }
}

fn provider(reader: &ConfReader, key: &str) -> Option<GroupProvider> {
    let ldap = match reader.word(key).as_deref().map(class_name) {
        None
        | Some(
            "JniBasedUnixGroupsMappingWithFallback"
            | "JniBasedUnixGroupsMapping"
            | "ShellBasedUnixGroupsMapping",
        ) => {
            return Some(GroupProvider::System);
        }
        Some("NullGroupsMapping") => return None,
        Some("LdapGroupsMapping") => LdapKeys { reader, provider: key }.read(false),
        Some("RuleBasedLdapGroupsMapping") => LdapKeys { reader, provider: key }.read(true),
        Some(_) => None,
    };
    if ldap.is_none() {
        hadoop_keys::warn(reader, OTHER_MAPPINGS, key);
    }
    Some(ldap.map_or(GroupProvider::System, |ldap| GroupProvider::Ldap(Box::new(ldap))))
}

struct LdapKeys<'a> {
    reader: &'a ConfReader,
    /// Its keys beat the common ones.
    provider: &'a str,
}

impl LdapKeys<'_> {
    fn key(&self, setting: &str) -> String {
        let own = format!("{}.ldap.{setting}", self.provider);
        if self.reader.is_set(&own) { own } else { format!("{MAPPING}.ldap.{setting}") }
    }

    fn word(&self, setting: &str) -> Option<String> {
        self.reader.word(&self.key(setting))
    }

    fn password(&self, setting: &str) -> Option<Password> {
        let file: Option<PathBuf> = self.reader.path(&self.key(&format!("{setting}.file")));
        let text = self.reader.text(&self.key(setting)).filter(|text| !text.is_empty());
        text.map(Password::Text).or(file.map(Password::File))
    }

    /// `None` if a password is missing, as it is when a credential provider holds it.
    fn logins(&self) -> Option<Vec<(String, Password)>> {
        let aliases = self
            .reader
            .list(&self.key("bind.users"))
            .into_iter()
            .map(|alias| format!("bind.users.{alias}.bind"));
        let prefixes = Some(Vec::from_iter(aliases))
            .filter(|all| !all.is_empty())
            .unwrap_or_else(|| vec!["bind".to_owned()]);
        let login = |prefix: &String| {
            let password = self.password(&format!("{prefix}.password"));
            self.word(&format!("{prefix}.user")).map(|user| Some((user, password?)))
        };
        prefixes.iter().filter_map(login).collect()
    }

    fn urls(&self) -> Vec<String> {
        let (key, uses_tls) = (self.key("url"), self.reader.flag(&self.key("ssl"), false));
        let url = |text: String| match text
            .split_once("://")
            .map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest))
        {
            Some((scheme, rest)) if scheme == "ldaps" => Some(format!("ldaps://{rest}")),
            Some((scheme, rest)) if scheme == "ldap" => {
                Some(format!("ldap{}://{rest}", if uses_tls { "s" } else { "" }))
            }
            _ => {
                self.reader.error(
                    &key,
                    problem(
                        format!("{} is not an LDAP address.", quoted(&text)),
                        "Write ldap://HOST or ldaps://HOST.",
                    ),
                );
                None
            }
        };
        if self.reader.word(&key).is_none() {
            self.reader.error(
                &key,
                problem("Groups from LDAP need its address.", "Write ldap://HOST or ldaps://HOST."),
            );
        }
        self.reader
            .list(&key)
            .iter()
            .flat_map(|urls| urls.split_whitespace())
            .map(String::from)
            .filter_map(url)
            .collect()
    }

    fn read(&self, has_rule: bool) -> Option<LdapSettings> {
        let or = |setting, default: &str| self.word(setting).unwrap_or_else(|| default.to_owned());
        let timeout = |setting, default| {
            Duration::from_millis(self.reader.positive(&self.key(setting)).unwrap_or(default).into())
        };
        let cases =
            [("none", LetterCase::Kept), ("to_lower", LetterCase::Lower), ("to_upper", LetterCase::Upper)];
        let case = |text: &str| values::word(&text.trim().to_ascii_lowercase(), "a conversion", &cases);
        let case = self
            .word("conversion.rule")
            .filter(|_| has_rule)
            .and_then(|_| self.reader.parsed(&self.key("conversion.rule"), case));
        let password = self.password("ssl.truststore.password");
        let trust_store = self.reader.path(&self.key("ssl.truststore")).map(|path| KeyStore {
            path,
            password,
            key_password: None,
        });
        let base = or("base", "");
        Some(LdapSettings {
            urls: self.urls(),
            trust_store,
            user_base: or("userbase", &base),
            group_base: or("groupbase", &base),
            user_filter: or("search.filter.user", "(&(objectClass=user)(sAMAccountName={0}))"),
            group_filter: or("search.filter.group", "(objectClass=group)"),
            group_filter_arguments: self.reader.list(&self.key("group.search.filter.pattern")),
            member_of_attribute: self.word("search.attr.memberof"),
            member_attribute: or("search.attr.member", "member"),
            name_attribute: or("search.attr.group.name", "cn"),
            uid_attribute: or("posix.attr.uid.name", "uidNumber"),
            gid_attribute: or("posix.attr.gid.name", "gidNumber"),
            hierarchy_levels: self.reader.positive(&self.key("search.group.hierarchy.levels")).unwrap_or(0),
            connect_timeout: timeout("connection.timeout.ms", 60_000),
            search_timeout: timeout("directory.search.timeout", 10_000)
                .min(timeout("read.timeout.ms", 60_000)),
            case: case.unwrap_or(LetterCase::Kept),
            logins: self.logins()?,
        })
    }
}
