//! An application and its attempts in Hadoop's format.

use heddle_actors::cluster::{AppState, AttemptRecord, AttemptState, SavedApp, exit};
use heddle_convert::{Wired, put_node, put_size, put_submission, put_usage};
use heddle_policy::config::ResourceTypes;
use heddle_policy::lifecycle::tail;
use heddle_policy::{Millis, Resources};
use heddle_security::master_keys::client_to_am_key;
use heddle_wire::keys::Key;
use heddle_wire::raw_fields::{contents, replace, select};
use heddle_wire::{Message, messages as pb};

use super::app_reader::CLIENT_KEY;

const CONTEXT: u32 = 2;
/// The time of submission, the caller's context and the real user, which Heddle does not keep.
const CARRIED_OVER: [u32; 3] = [1, 8, 11];
const QUEUE: u32 = 3;
const PRIORITY: u32 = 4;
/// In characters. It keeps a record well within the smallest limit on a znode.
const MAX_TEXT: usize = 32 << 10;

fn time(millis: Option<Millis>) -> i64 {
    millis.map_or(0, |millis| millis.try_into().unwrap_or(i64::MAX))
}

/// `stored` is the record that it replaces, if that was read from the store. Its submission stays byte for byte,
/// but for a new queue or priority.
pub(super) fn app(saved: &SavedApp, stored: Option<&[u8]>, types: &ResourceTypes) -> Vec<u8> {
    let (record, submitted) = (&saved.record, time(Some(saved.record.details.submitted)));
    let state = match record.state {
        AppState::Finished => Some(pb::RmAppState::Finished),
        AppState::Failed => Some(pb::RmAppState::Failed),
        AppState::Killed => Some(pb::RmAppState::Killed),
        _ => None,
    };
    let kept = stored.and_then(|stored| contents(stored, CONTEXT)).filter(|_| state.is_none());
    let lifetime = |end| pb::ApplicationTimeoutMap {
        application_timeout_type: pb::ApplicationTimeoutType::Lifetime.into(),
        timeout: time(Some(end)),
    };
    let data = pb::ApplicationStateData {
        submit_time: submitted,
        application_submission_context: if kept.is_some() {
            Default::default()
        } else {
            put_submission(saved, types)
        },
        user: record.user().to_string(),
        start_time: submitted,
        application_state: state.map(Into::into),
        diagnostics: Some(if state.is_some() { tail(&record.outcome, MAX_TEXT) } else { String::new() }),
        finish_time: time(record.finished),
        application_timeouts: record.expires.map(lifetime).into_iter().collect(),
        launch_time: time(record.launched),
    };
    let mut bytes = data.encode_to_vec();
    if let Some(kept) = kept {
        let mut context =
            replace(kept, PRIORITY, &pb::Priority { priority: record.priority }.encode_to_vec());
        let queue = contents(kept, QUEUE).unwrap_or_default();
        if !record.queue.as_bytes().ends_with(&[b".", queue].concat()) {
            context = replace(&context, QUEUE, record.queue.as_bytes());
        }
        bytes = replace(&bytes, CONTEXT, &context);
    }
    match stored {
        Some(stored) => {
            let is_carried = |number| CARRIED_OVER.contains(&number);
            [select(&bytes, |number| !is_carried(number)), select(stored, is_carried)].concat()
        }
        None => bytes,
    }
}

/// `None` for one that waits for its AM's container. Hadoop would take it for launched, and makes it again by itself.
pub(super) fn attempt(
    saved: &SavedApp,
    attempt: &AttemptRecord,
    signer: &Key,
    types: &ResourceTypes,
) -> Option<Vec<u8>> {
    let record = &saved.record;
    let state = match attempt.state {
        AttemptState::Scheduled => return None,
        AttemptState::Finishing | AttemptState::Finished => Some(pb::RmAppAttemptState::Finished),
        AttemptState::Failed => Some(pb::RmAppAttemptState::Failed),
        AttemptState::Killed => Some(pb::RmAppAttemptState::Killed),
        _ => None,
    };
    // Hadoop adds up the attempts, and counts running containers again from their start.
    let is_the_end = record.state.is_final() && attempt.id == record.attempt().id;
    let (used, lost) = match is_the_end {
        true => (record.meter.seconds(saved.saved_at), record.preempted.resource_seconds),
        false => (Resources::NONE, Resources::NONE),
    };
    // Hadoop tells by the exit status whether a failure has cost an attempt.
    let was_free = attempt.state == AttemptState::Failed
        && !attempt.finished.is_some_and(|at| saved.failures.contains(&at));
    let secret = pb::CredentialsKv {
        alias: CLIENT_KEY.to_owned(),
        token: None,
        secret: Some(client_to_am_key(signer, attempt, &record.details)),
    };
    let secrets = state.is_none().then_some(secret).into_iter().collect();
    let data = pb::ApplicationAttemptStateData {
        attempt_id: attempt.id.to_wire(),
        master_container: attempt.am_container.as_ref().map(|am| pb::Container {
            id: am.id.to_wire(),
            node_id: put_node(&am.node.id),
            node_http_address: format!("{}:{}", am.node.id.host, am.node.http_port),
            resource: put_size(am.size, types),
            ..Default::default()
        }),
        app_attempt_tokens: Some(pb::Credentials { tokens: Vec::new(), secrets }.write()),
        app_attempt_state: state.map(Into::into),
        final_tracking_url: state.and(attempt.tracking_url.as_deref()).map(|url| tail(url, MAX_TEXT)),
        diagnostics: Some(tail(&attempt.diagnostics, MAX_TEXT)),
        start_time: time(Some(attempt.started)),
        final_application_status: is_the_end.then(|| record.final_status.to_wire().into()),
        am_container_exit_status: attempt.exit_status.unwrap_or(if was_free {
            exit::ABORTED
        } else {
            exit::NONE
        }),
        memory_seconds: used.mb(),
        vcore_seconds: used.vcores(),
        finish_time: time(attempt.finished.or(state.and(record.finished))),
        preempted_memory_seconds: lost.mb(),
        preempted_vcore_seconds: lost.vcores(),
        application_resource_usage_map: put_usage(used, types),
        preempted_resource_usage_map: put_usage(lost, types),
    };
    Some(data.encode_to_vec())
}
