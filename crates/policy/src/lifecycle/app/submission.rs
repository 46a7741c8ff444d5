//! What a submission must meet before the scheduler sees it.

use std::sync::Arc;

use super::{AppDetails, Launch, Submission};
use crate::acl::Acl;
use crate::config::DEFAULT_QUEUE;
use crate::lifecycle::{CallError, ErrorKind, LifecycleSettings, check_length};
use crate::request::{ANY, Admission, Ask, AskKey, GangAsk};
use crate::{Millis, Name};

/// Some frameworks name an application after its whole query.
const MAX_NAME: usize = 65_536;
const MAX_QUEUE: usize = 4096;
const MAX_USER: usize = 256;
const KIND_KEPT: usize = 20;
/// For what stays in memory after an application has ended: each ACL, and the log aggregation policy.
const MAX_DETAIL_BYTES: usize = 65_536;
/// What any application takes, and each of its variables and asks.
const BASE_BYTES: usize = 1024;
const ENTRY_BYTES: usize = 128;

/// A submission with its defaults filled in.
#[derive(Debug)]
pub struct CheckedSubmission {
    pub admission: Admission,
    pub details: Arc<AppDetails>,
    pub launch: Arc<Launch>,
}

impl CheckedSubmission {
    pub fn bytes(&self) -> usize {
        bytes_of(&self.details, &self.launch, &self.admission.am_asks)
    }
}

/// Roughly what a submission takes in memory, or in the store if that is more.
pub(super) fn bytes_of(details: &AppDetails, launch: &Launch, am_asks: &[Ask]) -> usize {
    let variables =
        launch.environment.iter().map(|(name, value)| ENTRY_BYTES + text_bytes(name) + text_bytes(value));
    let asks = am_asks.iter().map(|ask| ENTRY_BYTES + text_bytes(&ask.location));
    details_bytes(details)
        + launch.context.len()
        + text_bytes(&launch.command)
        + variables.chain(asks).sum::<usize>()
}

/// JSON spells a control character in six bytes.
fn text_bytes(text: &str) -> usize {
    text.len() + 5 * text.bytes().filter(u8::is_ascii_control).count()
}

pub(super) fn details_bytes(details: &AppDetails) -> usize {
    BASE_BYTES
        + text_bytes(&details.name)
        + acl_bytes(&details.view_acl)
        + acl_bytes(&details.modify_acl)
        + details.log_aggregation.as_ref().map_or(0, |policy| policy.len())
}

fn acl_bytes(acl: &Acl) -> usize {
    acl.users.iter().chain(&acl.groups).map(|name| name.len() + 1).sum()
}

fn or_default(text: Name, default: &str) -> Name {
    if text.trim().is_empty() { default.into() } else { text }
}

impl Submission {
    pub fn check(self, settings: &LifecycleSettings, now: Millis) -> Result<CheckedSubmission, CallError> {
        if self.owner.user.is_empty() {
            return Err(ErrorKind::Invalid.because("The application has no user."));
        }
        check_length("The user's name", &self.owner.user, MAX_USER)?;
        check_length("The application's name", &self.name, MAX_NAME)?;
        check_length("The queue's name", &self.queue, MAX_QUEUE)?;
        let sizes = [
            ("view ACL", acl_bytes(&self.view_acl)),
            ("modify ACL", acl_bytes(&self.modify_acl)),
            ("log aggregation context", self.log_aggregation.as_ref().map_or(0, |policy| policy.len())),
            ("node label expression", self.label.as_ref().map_or(0, |label| label.len())),
        ];
        if let Some((what, _)) = sizes.into_iter().find(|&(_, bytes)| bytes > MAX_DETAIL_BYTES) {
            return Err(ErrorKind::Invalid.because(format!("The {what} is over {MAX_DETAIL_BYTES} bytes.")));
        }
        let am_asks = if self.unmanaged { Vec::new() } else { am_asks(self.am_asks, self.label.as_ref())? };
        let max_attempts = match self.max_attempts {
            None | Some(0) => settings.max_attempts,
            Some(own) => own.min(settings.global_max_attempts),
        };
        let details = AppDetails {
            owner: self.owner.clone(),
            is_owner_proved: self.is_owner_proved,
            is_from_other_account: self.is_from_other_account,
            name: or_default(self.name, "N/A"),
            kind: or_default(self.kind, "YARN").chars().take(KIND_KEPT).collect::<String>().into(),
            tags: tags(&self.tags, settings)?,
            unmanaged: self.unmanaged,
            max_attempts: max_attempts.max(1),
            failure_validity: self.failure_validity.filter(|&interval| interval > 0),
            keep_containers: self.keep_containers,
            label: self.label.clone(),
            am_label: am_asks.first().and_then(|ask| ask.label.clone()),
            log_aggregation: self.log_aggregation,
            view_acl: self.view_acl,
            modify_acl: self.modify_acl,
            submitted: now,
        };
        let admission = Admission {
            app: self.id,
            owner: self.owner,
            tagged_user: self.tagged_user,
            name: details.name.clone(),
            queue: or_default(self.queue, DEFAULT_QUEUE),
            priority: self.priority,
            lifetime: self.lifetime,
            am_asks,
            label: self.label,
            is_command: details.is_command(),
        };
        Ok(CheckedSubmission { admission, details: Arc::new(details), launch: Arc::new(self.launch) })
    }
}

/// One container at priority 0. The ask for any node comes first, and gives the others their size.
fn am_asks(mut asks: Vec<Ask>, app_label: Option<&Name>) -> Result<Vec<Ask>, CallError> {
    asks.sort_by_key(|ask| &*ask.location != ANY);
    if asks.iter().filter(|ask| &*ask.location == ANY).count() != 1 {
        let why = "Invalid resource request: the AM's container needs exactly one request for any node (*).";
        return Err(ErrorKind::InvalidAsk.because(why));
    }
    asks[0].label = asks[0].label.take().or_else(|| app_label.cloned());
    let size = asks[0].size;
    Ok(asks.into_iter().map(|ask| Ask { key: AskKey::default(), count: 1, size, ..ask }).collect())
}

fn tags(given: &[Name], settings: &LifecycleSettings) -> Result<Vec<Name>, CallError> {
    let trimmed = given.iter().map(|tag| tag.trim()).filter(|tag| !tag.is_empty());
    let mut tags: Vec<Name> = trimmed.map(|tag| tag.to_lowercase().into()).collect();
    tags.sort_unstable();
    tags.dedup();
    if tags.len() > settings.max_tags {
        let why = format!("Too many applicationTags, a maximum of only {} are allowed!", settings.max_tags);
        return Err(ErrorKind::Invalid.because(why));
    }
    tags.iter().try_for_each(|tag| check_length("A tag", tag, settings.max_tag_length))?;
    GangAsk::from_tags(&tags).map_err(|why| ErrorKind::Invalid.because(why.to_string()))?;
    Ok(tags)
}
