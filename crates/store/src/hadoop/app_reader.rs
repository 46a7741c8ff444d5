//! An application as Hadoop stored it, made into what Heddle recovers.

use std::sync::Arc;

use heddle_actors::cluster::{
    AppDetails, AppRecord, AppState, AttemptRecord, AttemptState, FinalStatus, LifecycleSettings, Meter,
    SavedApp, Submission, exit,
};
use heddle_convert::{Wired, read_node, read_size, read_submission, read_usage, some_text};
use heddle_policy::acl::Identity;
use heddle_policy::config::ResourceTypes;
use heddle_policy::request::Admitted;
use heddle_policy::{AppId, AttemptId, ContainerId, Millis, Name, Resources};
use heddle_wire::{Message, messages as pb};

use super::ReadSettings;
use crate::RecordError;
use crate::app::am_container;

pub(super) const CLIENT_KEY: &str = "YARN_CLIENT_TOKEN_MASTER_KEY";

pub(super) struct StoredByHadoop {
    pub app: pb::ApplicationStateData,
    /// Oldest first.
    attempts: Vec<pb::ApplicationAttemptStateData>,
}

fn time(millis: i64) -> Option<Millis> {
    Millis::try_from(millis).ok().filter(|&millis| millis > 0)
}

fn text(stored: &Option<String>) -> Name {
    stored.as_deref().unwrap_or_default().into()
}

impl StoredByHadoop {
    pub fn decode(id: AppId, app: &[u8], attempts: &[&[u8]]) -> Result<Self, RecordError> {
        let app = pb::ApplicationStateData::decode(app).map_err(|_| RecordError::NotHadoops)?;
        let attempts: Result<Vec<_>, _> =
            attempts.iter().copied().map(pb::ApplicationAttemptStateData::decode).collect();
        let mut attempts = attempts.map_err(|_| RecordError::NotHadoops)?;
        attempts.sort_by_key(|attempt| attempt.attempt_id.attempt_id);
        let is_its_own = |attempt: &pb::ApplicationAttemptStateData| {
            attempt.attempt_id.application_id == id.to_wire()
                && (1..i32::MAX).contains(&attempt.attempt_id.attempt_id)
        };
        if app.application_submission_context.application_id != id.to_wire()
            || !attempts.iter().all(is_its_own)
        {
            return Err(RecordError::Inconsistent);
        }
        Ok(Self { app, attempts })
    }

    /// `own` is Heddle's record from before Hadoop changed it. It gives what only Heddle knows.
    pub fn restore(self, own: Option<&SavedApp>, settings: &ReadSettings) -> Result<SavedApp, RecordError> {
        let (Self { mut app, attempts }, types) = (self, &settings.types);
        let ended = match app.application_state.map(|_| app.application_state()) {
            Some(pb::RmAppState::Finished) => Some(AppState::Finished),
            Some(pb::RmAppState::Killed) => Some(AppState::Killed),
            Some(_) => Some(AppState::Failed),
            None => None,
        };
        let context = &mut app.application_submission_context;
        context.resource = context.resource.take().or(ended.map(|_| pb::Resource::default()));
        let submitted = time(app.start_time).or(time(app.submit_time)).unwrap_or(0);
        let submission = read_submission(std::mem::take(context), Identity::new(&app.user, &[]), types)
            .and_then(|it| {
                let known = own.map(|own| &own.record.details);
                let submission = Submission {
                    is_owner_proved: known.map_or(settings.uses_kerberos, |it| it.is_owner_proved),
                    is_from_other_account: known.is_some_and(|it| it.is_from_other_account),
                    ..it
                };
                // It was accepted, whatever the limits were then.
                let lenient = LifecycleSettings {
                    max_tags: usize::MAX,
                    max_tag_length: usize::MAX,
                    ..settings.lifecycle.clone()
                };
                submission.check(&lenient, submitted)
            });
        let submission = submission.map_err(|why| RecordError::Refused(why.message))?;
        let (admission, details) = (submission.admission, submission.details);
        let admitted = Admitted {
            queue: admission.queue,
            priority: admission.priority.unwrap_or(0),
            lifetime: None,
            am_size: admission.am_asks.first().map(|ask| ask.size),
        };
        let mut record = AppRecord::new(admission.app, details, admitted);
        (record.launched, record.expires) =
            (time(app.launch_time), app.application_timeouts.first().and_then(|end| time(end.timeout)));
        record.attempts =
            attempts.iter().map(|it| read_attempt(it, own, types).map(Arc::new)).collect::<Result<_, _>>()?;
        let failures = failures(&record.attempts, &record.details, settings.now);
        let saved_at = record.attempts.last().map_or(submitted, |last| last.started);
        let mut saved = SavedApp {
            record,
            launch: submission.launch,
            am_asks: admission.am_asks.into(),
            failures,
            suspect_hosts: Vec::new(),
            saved_at,
            tasks: Default::default(),
        };
        count_usage(&mut saved, &attempts, own, types);
        let status = attempts
            .last()
            .and_then(|last| last.final_application_status.map(|_| last.final_application_status()));
        let outcome = some_text(&text(&app.diagnostics));
        settle(
            &mut saved,
            ended,
            status.map(FinalStatus::from_wire),
            outcome,
            time(app.finish_time),
            settings.now,
        );
        Ok(saved)
    }
}

fn read_attempt(
    stored: &pb::ApplicationAttemptStateData,
    own: Option<&SavedApp>,
    types: &ResourceTypes,
) -> Result<AttemptRecord, RecordError> {
    let (id, started) = (AttemptId::from_wire(stored.attempt_id), time(stored.start_time).unwrap_or(0));
    let known = own.and_then(|own| own.record.find_attempt(id)).cloned();
    let known = known.unwrap_or_else(|| AttemptRecord::new(id, started, Vec::new()));
    let container = |it: &pb::Container| {
        let http_port = it.node_http_address.rsplit(':').next().and_then(|port| port.parse().ok());
        let node = (read_node(&it.node_id).ok()?, Name::default(), http_port.unwrap_or(0));
        Some(am_container(ContainerId::from_wire(it.id), node, read_size(&it.resource, types).ok()?, started))
    };
    let secrets = stored.app_attempt_tokens.as_deref().map(pb::Credentials::read).transpose();
    let secrets = secrets.map_err(|_| RecordError::NotHadoops)?.unwrap_or_default().secrets;
    let client_key =
        secrets.into_iter().find(|entry| entry.alias == CLIENT_KEY).and_then(|entry| entry.secret);
    Ok(AttemptRecord {
        state: match stored.app_attempt_state.map(|_| stored.app_attempt_state()) {
            Some(pb::RmAppAttemptState::Finished) => AttemptState::Finished,
            Some(pb::RmAppAttemptState::Killed) => AttemptState::Killed,
            Some(_) => AttemptState::Failed,
            None => AttemptState::Launched,
        },
        finished: time(stored.finish_time),
        am_container: stored
            .master_container
            .as_ref()
            .map(|it| container(it).ok_or(RecordError::Inconsistent))
            .transpose()?,
        tracking_url: stored.final_tracking_url.as_deref().filter(|url| *url != "N/A").and_then(some_text),
        exit_status: Some(stored.am_container_exit_status).filter(|&status| status != exit::NONE),
        diagnostics: text(&stored.diagnostics),
        client_key: client_key.map(Into::into),
        ..known
    })
}

/// When each failure that still costs an attempt happened.
fn failures(attempts: &[Arc<AttemptRecord>], details: &AppDetails, now: Millis) -> Vec<Millis> {
    let failed = attempts.iter().filter(|it| it.state == AttemptState::Failed);
    let counted = failed.filter(|it| exit::costs_an_attempt(it.exit_status.unwrap_or(exit::NONE)));
    let is_recent = |&at: &Millis| details.failure_validity.is_none_or(|span| now.saturating_sub(at) <= span);
    counted.map(|it| it.finished.unwrap_or(it.started)).filter(is_recent).collect()
}

/// Hadoop stores an attempt's usage only when it ends, so Heddle's own count is better until then.
fn count_usage(
    saved: &mut SavedApp,
    attempts: &[pb::ApplicationAttemptStateData],
    own: Option<&SavedApp>,
    types: &ResourceTypes,
) {
    let usage = |map, mb: i64, vcores: i64| read_usage(map, types).max_each(Resources::new(mb, vcores));
    let (mut used, mut lost) = (Resources::NONE, Resources::NONE);
    for it in attempts {
        used += usage(&it.application_resource_usage_map, it.memory_seconds, it.vcore_seconds).times(1000);
        lost +=
            usage(&it.preempted_resource_usage_map, it.preempted_memory_seconds, it.preempted_vcore_seconds);
    }
    if let Some(own) = own {
        used = used.max_each(own.record.meter.millis(own.saved_at));
        (saved.saved_at, saved.record.preempted) = (saved.saved_at.max(own.saved_at), own.record.preempted);
    }
    saved.record.meter = Meter::stopped(used, saved.saved_at);
    saved.record.preempted.resource_seconds = saved.record.preempted.resource_seconds.max_each(lost);
}

/// Hadoop stores the end of an attempt, the end of its application and the next attempt one by one, and may have
/// stopped between them.
fn settle(
    saved: &mut SavedApp,
    ended: Option<AppState>,
    status: Option<FinalStatus>,
    outcome: Option<Name>,
    finished: Option<Millis>,
    now: Millis,
) {
    let (details, record) = (saved.record.details.clone(), &mut saved.record);
    let earlier = record.attempts.len().saturating_sub(1);
    for attempt in record.attempts[..earlier].iter_mut().filter(|it| !it.state.is_final()) {
        Arc::make_mut(attempt).state = AttemptState::Failed;
    }
    let last = record.attempts.last().cloned();
    let is_out_of_attempts = details.unmanaged || saved.failures.len() >= details.max_attempts as usize;
    let ended = ended.or(match last.as_ref().map(|last| last.state) {
        Some(AttemptState::Finished) => Some(AppState::Finished),
        Some(AttemptState::Killed) => Some(AppState::Killed),
        Some(AttemptState::Failed) if is_out_of_attempts => Some(AppState::Failed),
        _ => None,
    });
    if last.as_ref().is_none_or(|last| last.state.is_final() && ended.is_none()) {
        let number = last.as_ref().map_or(1, |last| last.id.number + 1);
        let started = last.as_ref().and_then(|last| last.finished).unwrap_or(details.submitted);
        let mut next = AttemptRecord::new(record.id.attempt(number), started, Vec::new());
        if details.unmanaged {
            next.state = AttemptState::Launched;
        }
        record.attempts.push(Arc::new(next));
    }
    record.outcome = outcome.or(last.as_ref().map(|last| last.diagnostics.clone())).unwrap_or_default();
    if let Some(state) = ended {
        end(saved, state, finished.or(last.and_then(|last| last.finished)).unwrap_or(now));
        saved.record.final_status = status.unwrap_or(saved.record.final_status);
    }
}

pub(super) fn end(saved: &mut SavedApp, state: AppState, at: Millis) {
    let (status, attempt_state) = match state {
        AppState::Killed => (FinalStatus::Killed, AttemptState::Killed),
        // As in Hadoop, an AM that never said how it ended has failed.
        AppState::Finished => (FinalStatus::Failed, AttemptState::Finished),
        _ => (FinalStatus::Failed, AttemptState::Failed),
    };
    let record = &mut saved.record;
    (record.state, record.final_status, record.finished, record.progress) = (state, status, Some(at), 1.0);
    for attempt in record.attempts.iter_mut().filter(|it| !it.state.is_final()).map(Arc::make_mut) {
        (attempt.state, attempt.finished) = (attempt_state, Some(at));
    }
    (saved.launch, saved.am_asks) = Default::default();
}
