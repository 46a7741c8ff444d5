//! Access lists that do not mean what they seem to.

use heddle_policy::acl::Acl;

use crate::reader::ConfReader;
use crate::report::{Problem, problem, quoted};

const ADMINS: &str = "yarn.admin.acl";

/// The list, and a warning if its spacing turns users into groups or joins two groups.
pub(super) fn parse(text: &str) -> (Acl, Option<Problem>) {
    let acl = Acl::parse(text);
    let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
    let is_accident = users.ends_with([',', '\n']) || groups.trim_start().len() + 1 < groups.len();
    let message = match acl.groups.iter().find(|group| group.contains(' ')) {
        Some(joined) => Some(format!("{} is read as one group.", quoted(joined))),
        None if is_accident && !acl.groups.is_empty() => {
            Some(format!("{} comes after the first space, so it names groups.", quoted(groups.trim())))
        }
        None => None,
    };
    (acl, message.map(|message| problem(message, "Write users, one space, then groups: ann,bob dev,ops")))
}

pub(super) fn read(reader: &ConfReader, key: &str) -> Option<Acl> {
    let (acl, warning) = parse(&reader.text(key)?);
    warning.into_iter().for_each(|warning| reader.warn(key, warning));
    Some(acl)
}

/// A warning for a list of submitters that keeps nobody out, since root lets everybody in.
pub(super) fn overridden_by_root(list: &Acl, roots: [&Acl; 2]) -> Option<Problem> {
    let names_some = !list.everybody && *list != Acl::nobody();
    (names_some && roots.iter().any(|acl| acl.everybody)).then(|| {
        let message =
            "No queue's list keeps anyone out, because everybody may submit to root or administer it.";
        problem(message, "Set both of root's lists to one space, or to its administrators.")
    })
}

/// As in Hadoop, the daemon's own user is always one.
pub(super) fn administrators(reader: &ConfReader, daemon_user: Option<String>) -> Acl {
    let mut acl = read(reader, ADMINS).unwrap_or_else(Acl::everybody);
    if !acl.everybody {
        acl.users.extend(daemon_user.map(Into::into));
    }
    acl
}

pub(super) fn warn_if_all_are_administrators(reader: &ConfReader, acl: &Acl) {
    if acl.everybody {
        let message = "ACLs are on, but everybody is an administrator, and so may read, change and kill any application.";
        reader.warn(
            reader.first_set(&[ADMINS, "yarn.acl.enable"]),
            problem(message, format!("Name the administrators in {ADMINS}.")),
        );
    }
}
