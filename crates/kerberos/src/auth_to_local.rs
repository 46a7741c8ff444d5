//! `hadoop.security.auth_to_local`: from a principal to a user's short name.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};

use crate::{BadPrincipal, Principal};

const MAX_RULES: usize = 10_000;
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// A replacement can multiply a name's length.
const MAX_NAME_BYTES: usize = 1024;

/// The default has no rules.
#[derive(Clone, Debug, Default)]
pub struct AuthToLocal {
    rules: Vec<Rule>,
    /// `None` if it is not known, so that `DEFAULT` maps nothing.
    pub default_realm: Option<String>,
    /// The `mit` mechanism, under which a name that is not mapped, or not short, passes as it is.
    pub is_lenient: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    /// `None` for `DEFAULT`.
    translation: Option<Translation>,
    lowers_case: bool,
}

#[derive(Clone, Debug)]
struct Translation {
    components: usize,
    format: String,
    filter: Option<Regex>,
    /// What to find, what to put in its place, and how often, where 0 is every time.
    substitution: Option<(Regex, String, usize)>,
}

#[derive(Debug, thiserror::Error)]
#[error("The rule {rule:.100?} {fault}.")]
pub struct BadRule {
    rule: String,
    fault: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmapped {
    #[error(transparent)]
    Malformed(#[from] BadPrincipal),
    #[error("no rule of hadoop.security.auth_to_local maps {0}")]
    NoRule(String),
    #[error("hadoop.security.auth_to_local maps {principal} to {result:.200?}, which is not a short name")]
    NotShort { principal: String, result: String },
}

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([0-9]*)").expect("it is valid"));

/// Java's `\Q…\E`, which Cloudera's rules use, is written out. What else this engine lacks is refused.
fn pattern(java: &str, is_whole: bool) -> Result<Regex, &'static str> {
    let mut parts = java.split(r"\Q");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (quoted, rest) = part.split_once(r"\E").unwrap_or((part, ""));
        text += &(regex::escape(quoted) + rest);
    }
    let text = if is_whole { format!("^(?:{text})$") } else { text };
    let built = RegexBuilder::new(&text).size_limit(MAX_PATTERN_BYTES).build();
    built.map_err(|_| "has a pattern that is not valid, or that looks around or refers back")
}

/// In Java `$1x` is group 1 and then a letter, and a backslash quotes what follows it.
fn replacement(java: &str, groups: usize) -> Result<String, &'static str> {
    let (mut text, mut characters) = (String::new(), java.chars());
    while let Some(character) = characters.next() {
        match (character, matches!(character, '\\' | '$').then(|| characters.next()).flatten()) {
            ('\\', Some('$')) => text += "$$",
            ('\\', Some(quoted)) => text.push(quoted),
            ('$', Some(digit)) if digit.to_digit(10).is_some_and(|group| (group as usize) < groups) => {
                text += &format!("${{{digit}}}")
            }
            ('\\' | '$', _) => return Err("refers to a group that its pattern lacks"),
            _ => text.push(character),
        }
    }
    Ok(text)
}

impl Translation {
    fn of(found: &Captures<'_>) -> Result<Self, &'static str> {
        let part = |name| found.name(name).map(|it| it.as_str());
        let (components, format) = (found["count"].parse().map_err(|_| "has no count")?, &found["format"]);
        let is_in_range = |it: Captures<'_>| it[1].parse().is_ok_and(|number: usize| number <= components);
        if !PARAMETER.captures_iter(format).all(is_in_range) {
            return Err("refers to a component that such a name lacks");
        }
        let substitution = |from| {
            let from = pattern(from, false)?;
            let to = replacement(&found["to"], from.captures_len())?;
            Ok::<_, &str>((from, to, usize::from(part("all").is_none())))
        };
        Ok(Self {
            components,
            format: format.to_owned(),
            filter: part("filter").map(|filter| pattern(filter, true)).transpose()?,
            substitution: part("from").map(substitution).transpose()?,
        })
    }

    /// `parts` are the realm, and then the components.
    fn apply(&self, parts: &[&str]) -> Option<String> {
        if parts.len() - 1 != self.components {
            return None;
        }
        let part = |it: &Captures<'_>| it[1].parse().map_or("", |number: usize| parts[number]);
        let base = PARAMETER.replace_all(&self.format, part);
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&base)) {
            return None;
        }
        Some(match &self.substitution {
            Some((from, to, limit)) => from.replacen(&base, *limit, to).into_owned(),
            None => base.into_owned(),
        })
    }
}

impl AuthToLocal {
    pub fn parse(text: &str) -> Result<Self, BadRule> {
        static RULE: LazyLock<Regex> = LazyLock::new(|| {
            let head = r"RULE:\[(?<count>[0-9]*):(?<format>[^\]]*)\]";
            let tail = r"(?:\((?<filter>[^)]*)\))?(?:s/(?<from>[^/]*)/(?<to>[^/]*)/(?<all>g)?)?";
            Regex::new(&format!("^(?:DEFAULT|{head}{tail})/?(?<lower>L)?")).expect("it is valid")
        });
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let bad = |fault| BadRule { rule: rest.lines().next().unwrap_or_default().to_owned(), fault };
            let found = RULE.captures(rest).ok_or_else(|| bad("is neither DEFAULT nor RULE:[n:format]"))?;
            if rules.len() == MAX_RULES {
                return Err(bad("is over the limit of 10,000 rules"));
            }
            let translation =
                found.name("count").map(|_| Translation::of(&found)).transpose().map_err(bad)?;
            rules.push(Rule { translation, lowers_case: found.name("lower").is_some() });
            rest = rest[found[0].len()..].trim_start();
        }
        Ok(Self { rules, default_realm: None, is_lenient: false })
    }

    /// A name with neither host nor realm is short already.
    pub fn short_name(&self, principal: &str) -> Result<String, Unmapped> {
        let Principal { name, host, realm } = principal.parse()?;
        if host.is_none() && realm.is_none() {
            return Ok(name);
        }
        let parts: Vec<_> =
            [realm.as_deref().unwrap_or(""), &name].into_iter().chain(host.as_deref()).collect();
        let apply = |rule: &Rule| {
            let result = match &rule.translation {
                Some(translation) => translation.apply(&parts)?,
                None => (realm.is_some() && realm == self.default_realm).then(|| name.clone())?,
            };
            Some(if rule.lowers_case { result.to_lowercase() } else { result })
        };
        let is_usable = |result: &str| {
            (1..=MAX_NAME_BYTES).contains(&result.len()) && (self.is_lenient || !result.contains(['/', '@']))
        };
        match self.rules.iter().find_map(apply) {
            Some(result) if is_usable(&result) => Ok(result),
            Some(result) => Err(Unmapped::NotShort { principal: principal.into(), result }),
            None if self.is_lenient => Ok(principal.into()),
            None => Err(Unmapped::NoRule(principal.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(rules: &str, principal: &str) -> Option<String> {
        let rules = AuthToLocal { default_realm: Some("HOME".into()), ..AuthToLocal::parse(rules).unwrap() };
        rules.short_name(principal).ok()
    }

    #[test]
    fn the_default_rule_maps_only_the_default_realm() {
        let all = ["ann@HOME", "nm/host@HOME", "ann", "ann@AWAY", "nm/host"].map(|it| mapped("DEFAULT", it));
        assert_eq!(all.each_ref().map(Option::as_deref), [Some("ann"), Some("nm"), Some("ann"), None, None]);
    }

    #[test]
    fn the_first_rule_that_matches_the_whole_name_counts() {
        let rules = "RULE:[2:$1@$0]([nr]m@HOME)s/.*/yarn/\r\n  RULE:[1:$1@$0](.*@\\QA.B\\E$)s/@\\QA.B\\E$///L DEFAULT";
        let all = ["rm/h@HOME", "xrm/h@HOME", "Ann@A.B", "ann@AxB"].map(|it| mapped(rules, it));
        assert_eq!(all.each_ref().map(Option::as_deref), [Some("yarn"), Some("xrm"), Some("ann"), None]);
    }

    #[test]
    fn a_replacement_is_read_as_java_reads_it() {
        assert_eq!(mapped("RULE:[1:$1]s/(a)/$1x/g", "aba@R").unwrap(), "axbax");
        assert_eq!(mapped(r"RULE:[1:$1]s/a/\$/", "aba@R").unwrap(), "$ba");
    }

    #[test]
    fn only_the_mit_mechanism_lets_a_long_name_pass() {
        let mut rules = AuthToLocal::parse("RULE:[1:$1@$0]").unwrap();
        assert!(matches!(rules.short_name("ann@R"), Err(Unmapped::NotShort { .. })));
        rules.is_lenient = true;
        assert_eq!(
            [rules.short_name("ann@R").unwrap(), rules.short_name("a/b@R").unwrap()],
            ["ann@R", "a/b@R"]
        );
    }

    #[test]
    fn a_rule_that_could_never_be_applied_is_refused() {
        for rule in
            ["default", "RULE:[1:$2]", "RULE:[:$1]", "RULE:[1:$1]([)", "RULE:[1:$1]s/a/$1/", "RULE:[1:$]"]
        {
            assert!(AuthToLocal::parse(rule).is_err(), "{rule}");
        }
    }
}
