//! An application's record. These types are the stored format, and change only with care for old stores.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use heddle_actors::cluster::{
    AppDetails, AppRecord, AppState, AttemptRecord, AttemptState, FinalStatus, Launch, Meter, Preempted,
    SavedApp,
};
use heddle_policy::acl::{Acl, Identity};
use heddle_policy::config::ResourceTypes;
use heddle_policy::container::{Container, Generation, Locality, NodeInfo, Origin};
use heddle_policy::lifecycle::tail;
use heddle_policy::request::{Ask, AskKey};
use heddle_policy::{AppId, ContainerId, Millis, Name, NodeId, Resources};
use serde::{Deserialize, Serialize};

use crate::codec::{RecordError, decode, encode};

/// What a record may grow by after its submission, once it has been cut down.
pub const ROOM_TO_GROW: usize = 128 << 10;
/// The characters that a record which is too large keeps of each message.
const SHORT_TEXT: usize = 1000;
const HOSTS_KEPT: usize = 10;

/// By name, since the order of declared resources may change.
type Amount = BTreeMap<Name, i64>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredApp {
    user: Name,
    groups: Vec<Name>,
    #[serde(default)]
    proved: bool,
    #[serde(default)]
    other_account: bool,
    name: Name,
    kind: Name,
    tags: Vec<Name>,
    unmanaged: bool,
    max_attempts: u32,
    failure_validity: Option<Millis>,
    keep_containers: bool,
    label: Option<Name>,
    am_label: Option<Name>,
    /// Base 64, as is `context`.
    log_aggregation: Option<String>,
    view_acl: String,
    modify_acl: String,
    submitted: Millis,

    context: String,
    command: String,
    environment: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_tokens: bool,
    am_asks: Vec<StoredAmAsk>,

    queue: Name,
    priority: i32,
    state: AppState,
    final_status: FinalStatus,
    launched: Option<Millis>,
    finished: Option<Millis>,
    expires: Option<Millis>,
    am_size: Option<Amount>,
    progress: f32,
    outcome: Name,
    attempts: Vec<StoredAttempt>,
    failures: Vec<Millis>,
    suspect_hosts: Vec<Name>,

    saved_at: Millis,
    resource_millis: Amount,
    preempted_masters: u32,
    preempted_others: u32,
    preempted: Amount,
    preempted_seconds: Amount,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    beside: Option<Pairing>,
}

/// Ties a record to the znodes of Hadoop's that were written with it, and hold its launch context.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pairing {
    pub digest: u64,
    /// False for a command that came through the JSON API.
    pub has_context: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredAmAsk {
    location: Name,
    size: Amount,
    relax: bool,
    label: Option<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredAttempt {
    number: u32,
    state: AttemptState,
    started: Millis,
    finished: Option<Millis>,
    master: Option<StoredAmContainer>,
    registered: Option<Millis>,
    host: Option<Name>,
    rpc_port: i32,
    tracking_url: Option<Name>,
    exit_status: Option<i32>,
    diagnostics: Name,
    avoided: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gang_size: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client_key: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredAmContainer {
    container: ContainerId,
    node: NodeId,
    rack: Name,
    http_port: u16,
    size: Amount,
    granted_at: Millis,
}

fn put_amount(amount: Resources, types: &ResourceTypes) -> Amount {
    let named = types.kinds.iter().map(|kind| kind.name.clone()).zip(amount.0);
    named.filter(|&(_, count)| count != 0).collect()
}

/// A resource that is no longer declared is left out.
fn read_amount(amount: &Amount, types: &ResourceTypes) -> Resources {
    let known = amount.iter().filter_map(|(name, &count)| Some((types.position(name)?, count)));
    known.fold(Resources::NONE, |sum, (kind, count)| sum.with(kind, count))
}

/// On a node that has yet to register, with this id, rack and web port.
pub fn am_container(
    id: ContainerId,
    node: (NodeId, Name, u16),
    size: Resources,
    granted_at: Millis,
) -> Arc<Container> {
    let (node, rack, http_port) = node;
    Arc::new(Container {
        id,
        node: Arc::new(NodeInfo {
            id: node,
            generation: Generation::NONE,
            rack,
            http_port,
            takes_work_on_ask: false,
        }),
        size,
        key: AskKey::default(),
        locality: Locality::Any,
        is_am: true,
        granted_at,
        version: 0,
        origin: Origin::UNKNOWN,
    })
}

pub fn size(saved: &SavedApp, types: &ResourceTypes) -> usize {
    encode(&StoredApp::of(saved, types)).len()
}

/// A record that has outgrown the limit keeps its last attempt, and the ends of its messages.
pub fn write(
    mut saved: SavedApp,
    beside: Option<Pairing>,
    types: &ResourceTypes,
    max_record: usize,
) -> Vec<u8> {
    if beside.is_some() {
        saved.launch = Arc::default();
    }
    let mut app = StoredApp { beside, ..StoredApp::of(&saved, types) };
    let whole = encode(&app);
    if whole.len() <= max_record {
        return whole;
    }
    app.attempts.drain(..app.attempts.len() - 1);
    app.outcome = tail(&app.outcome, SHORT_TEXT).into();
    app.suspect_hosts.truncate(HOSTS_KEPT);
    for attempt in &mut app.attempts {
        attempt.diagnostics = tail(&attempt.diagnostics, SHORT_TEXT).into();
        attempt.avoided.truncate(HOSTS_KEPT);
    }
    encode(&app)
}

pub fn read(
    id: AppId,
    bytes: &[u8],
    types: &ResourceTypes,
) -> Result<(SavedApp, Option<Pairing>), RecordError> {
    let stored = decode::<StoredApp>(bytes)?;
    let beside = stored.beside;
    Ok((stored.restore(id, types)?, beside))
}

/// For the history: the record without the launch context or keys. `now` is on the clock of its meter.
pub fn write_summary(record: &AppRecord, now: Millis, types: &ResourceTypes) -> String {
    const MAX_BYTES: usize = 16 << 10;
    let mut record = record.clone();
    for attempt in record.attempts.iter_mut().filter(|attempt| attempt.client_key.is_some()) {
        Arc::make_mut(attempt).client_key = None;
    }
    let (launch, am_asks, failures, suspect_hosts, tasks) = Default::default();
    let saved = SavedApp { record, launch, am_asks, failures, suspect_hosts, saved_at: now, tasks };
    String::from_utf8(write(saved, None, types, MAX_BYTES)).expect("JSON is text")
}

pub fn read_summary(id: AppId, text: &str, types: &ResourceTypes) -> Result<AppRecord, RecordError> {
    Ok(read(id, text.as_bytes(), types)?.0.record)
}

impl StoredApp {
    fn of(saved: &SavedApp, types: &ResourceTypes) -> Self {
        let (record, details, launch) = (&saved.record, &saved.record.details, &saved.launch);
        let amount = |amount| put_amount(amount, types);
        let ask = |ask: &Ask| StoredAmAsk {
            location: ask.location.clone(),
            size: amount(ask.size),
            relax: ask.relax,
            label: ask.label.clone(),
        };
        Self {
            user: details.owner.user.clone(),
            groups: details.owner.groups.clone(),
            proved: details.is_owner_proved,
            other_account: details.is_from_other_account,
            name: details.name.clone(),
            kind: details.kind.clone(),
            tags: details.tags.clone(),
            unmanaged: details.unmanaged,
            max_attempts: details.max_attempts,
            failure_validity: details.failure_validity,
            keep_containers: details.keep_containers,
            label: details.label.clone(),
            am_label: details.am_label.clone(),
            log_aggregation: details.log_aggregation.as_ref().map(|bytes| BASE64.encode(bytes)),
            view_acl: details.view_acl.to_string(),
            modify_acl: details.modify_acl.to_string(),
            submitted: details.submitted,
            context: BASE64.encode(&launch.context),
            command: launch.command.clone(),
            environment: launch.environment.clone(),
            keeps_tokens: launch.keeps_tokens,
            am_asks: saved.am_asks.iter().map(ask).collect(),
            queue: record.queue.clone(),
            priority: record.priority,
            state: record.state,
            final_status: record.final_status,
            launched: record.launched,
            finished: record.finished,
            expires: record.expires,
            am_size: record.am_size.map(amount),
            progress: record.progress,
            outcome: record.outcome.clone(),
            attempts: record.attempts.iter().map(|attempt| StoredAttempt::of(attempt, types)).collect(),
            failures: saved.failures.clone(),
            suspect_hosts: saved.suspect_hosts.clone(),
            saved_at: saved.saved_at,
            resource_millis: amount(record.meter.millis(saved.saved_at)),
            preempted_masters: record.preempted.am_containers,
            preempted_others: record.preempted.other_containers,
            preempted: amount(record.preempted.amount),
            preempted_seconds: amount(record.preempted.resource_seconds),
            beside: None,
        }
    }

    fn restore(self, id: AppId, types: &ResourceTypes) -> Result<SavedApp, RecordError> {
        let last = self.attempts.last().ok_or(RecordError::NoAttempt)?;
        let has_ended = last.state.is_final() || last.state == AttemptState::Finishing;
        if has_ended != self.state.is_final()
            || last.number == u32::MAX
            || self.unmanaged && !self.am_asks.is_empty()
        {
            return Err(RecordError::Inconsistent);
        }
        let amount = |amount: &Amount| read_amount(amount, types);
        let bytes = |text: &str| BASE64.decode(text).map_err(|_| RecordError::Base64);
        let details = AppDetails {
            owner: Identity { user: self.user, groups: self.groups },
            is_owner_proved: self.proved,
            is_from_other_account: self.other_account,
            name: self.name,
            kind: self.kind,
            tags: self.tags,
            unmanaged: self.unmanaged,
            max_attempts: self.max_attempts,
            failure_validity: self.failure_validity,
            keep_containers: self.keep_containers,
            label: self.label,
            am_label: self.am_label,
            log_aggregation: self.log_aggregation.as_deref().map(bytes).transpose()?.map(Into::into),
            view_acl: Acl::parse(&self.view_acl),
            modify_acl: Acl::parse(&self.modify_acl),
            submitted: self.submitted,
        };
        let record = AppRecord {
            id,
            details: Arc::new(details),
            queue: self.queue,
            priority: self.priority,
            state: self.state,
            final_status: self.final_status,
            launched: self.launched,
            finished: self.finished,
            expires: self.expires,
            am_size: self.am_size.as_ref().map(amount),
            progress: self.progress,
            outcome: self.outcome,
            attempts: self.attempts.into_iter().map(|attempt| Arc::new(attempt.restore(id, types))).collect(),
            meter: Meter::stopped(amount(&self.resource_millis), self.saved_at),
            preempted: Preempted {
                am_containers: self.preempted_masters,
                other_containers: self.preempted_others,
                amount: amount(&self.preempted),
                resource_seconds: amount(&self.preempted_seconds),
            },
        };
        let ask = |StoredAmAsk { location, size, relax, label }| Ask {
            location,
            relax,
            label,
            ..Ask::anywhere(0, amount(&size), 1)
        };
        let launch = Launch {
            context: bytes(&self.context)?,
            command: self.command,
            environment: self.environment,
            keeps_tokens: self.keeps_tokens,
        };
        Ok(SavedApp {
            record,
            launch: Arc::new(launch),
            am_asks: self.am_asks.into_iter().map(ask).collect(),
            failures: self.failures,
            suspect_hosts: self.suspect_hosts,
            saved_at: self.saved_at,
            tasks: Default::default(),
        })
    }
}

impl StoredAttempt {
    fn of(attempt: &AttemptRecord, types: &ResourceTypes) -> Self {
        let master = |container: &Arc<Container>| StoredAmContainer {
            container: container.id,
            node: container.node.id.clone(),
            rack: container.node.rack.clone(),
            http_port: container.node.http_port,
            size: put_amount(container.size, types),
            granted_at: container.granted_at,
        };
        Self {
            number: attempt.id.number,
            state: attempt.state,
            started: attempt.started,
            finished: attempt.finished,
            master: attempt.am_container.as_ref().map(master),
            registered: attempt.registered,
            host: attempt.host.clone(),
            rpc_port: attempt.rpc_port,
            tracking_url: attempt.tracking_url.clone(),
            exit_status: attempt.exit_status,
            diagnostics: attempt.diagnostics.clone(),
            avoided: attempt.avoided.clone(),
            gang_size: attempt.gang_size,
            client_key: attempt.client_key.as_deref().map(Vec::from),
        }
    }

    fn restore(self, app: AppId, types: &ResourceTypes) -> AttemptRecord {
        let master = |StoredAmContainer { container, node, rack, http_port, size, granted_at }| {
            am_container(container, (node, rack, http_port), read_amount(&size, types), granted_at)
        };
        AttemptRecord {
            id: app.attempt(self.number),
            state: self.state,
            started: self.started,
            finished: self.finished,
            am_container: self.master.map(master),
            registered: self.registered,
            host: self.host,
            rpc_port: self.rpc_port,
            tracking_url: self.tracking_url,
            exit_status: self.exit_status,
            diagnostics: self.diagnostics,
            avoided: self.avoided,
            gang_size: self.gang_size,
            client_key: self.client_key.map(Into::into),
        }
    }
}
