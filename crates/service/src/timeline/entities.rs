//! An application and its attempts, as entities of version 1 of the timeline service.

use heddle_actors::cluster::{AppRecord, AppState, AttemptRecord};
use heddle_policy::Millis;
use serde_json::{Value, json};

use crate::Addresses;
use crate::links::tracking_url;

const APP: &str = "YARN_APPLICATION";
const ATTEMPT: &str = "YARN_APPLICATION_ATTEMPT";

/// Every key gets the entity's type in front, and nulls are left out.
fn prefixed(kind: &str, object: Value) -> Value {
    let Value::Object(pairs) = object else { return object };
    pairs
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (format!("{kind}_{key}"), value))
        .collect()
}

fn event(kind: &str, name: &str, time: Option<Millis>, info: Value) -> Option<Value> {
    Some(
        json!({ "eventtype": format!("{kind}_{name}"), "timestamp": time?, "eventinfo": prefixed(kind, info) }),
    )
}

/// All that is known of it. An event that is sent again replaces itself.
pub(super) fn of(app: &AppRecord, addresses: &Addresses) -> Vec<Value> {
    let (details, finished) = (&app.details, app.finished.filter(|_| app.state.is_final()));
    let (seconds, lost) = (app.resource_seconds(0), app.preempted.resource_seconds);
    let of_ended = |figure: i64| finished.map(|_| figure);
    let mut info = prefixed(
        APP,
        json!({
            "NAME": details.name, "TYPE": details.kind, "USER": app.user(), "QUEUE": app.queue, "TAGS": details.tags,
            "SUBMITTED_TIME": details.submitted, "PRIORITY": app.priority, "STATE": app.state.to_string(),
            "UNMANAGED_APPLICATION": details.unmanaged, "VIEW_ACLS": details.view_acl.to_string(),
            "MEMORY": of_ended(seconds.mb()), "CPU": of_ended(seconds.vcores()),
            "MEM_PREEMPT_METRIC": of_ended(lost.mb()), "CPU_PREEMPT_METRIC": of_ended(lost.vcores()),
        }),
    );
    for (key, label) in [
        ("YARN_APP_NODE_LABEL_EXPRESSION", &details.label),
        ("YARN_AM_NODE_LABEL_EXPRESSION", &details.am_label),
    ] {
        label.iter().for_each(|label| info[key] = json!(label));
    }
    let end = json!({
        "DIAGNOSTICS_INFO": app.outcome, "FINAL_STATUS": app.final_status.to_string(), "STATE": app.state.to_string(),
        "LATEST_APP_ATTEMPT": app.attempt().id.to_string(),
    });
    let running = app.attempts.iter().find_map(|attempt| attempt.registered);
    let events = [
        event(APP, "CREATED", Some(details.submitted), json!({})),
        event(APP, "ACLS_UPDATED", Some(details.submitted), json!({})),
        event(APP, "LAUNCHED", app.launched, json!({})),
        event(APP, "STATE_UPDATED", running, json!({ "STATE": AppState::Running.to_string() })),
        event(APP, "FINISHED", finished, end),
    ];
    let own = json!({
        "entitytype": APP, "entity": app.id.to_string(), "starttime": details.submitted, "otherinfo": info,
        "events": Vec::from_iter(events.into_iter().flatten()),
    });
    [own]
        .into_iter()
        .chain(app.attempts.iter().filter_map(|attempt| of_attempt(app, attempt, addresses)))
        .collect()
}

/// `None` until it has registered or ended.
fn of_attempt(app: &AppRecord, attempt: &AttemptRecord, addresses: &Addresses) -> Option<Value> {
    let mut info = json!({
        "TRACKING_URL": tracking_url(addresses, attempt), "HOST": attempt.host.as_deref().unwrap_or("N/A"),
        "ORIGINAL_TRACKING_URL": attempt.tracking_url.as_deref().unwrap_or("N/A"), "RPC_PORT": attempt.rpc_port,
        "MASTER_CONTAINER": attempt.am_container.as_ref().map(|container| container.id.to_string()),
    });
    let registered = event(ATTEMPT, "REGISTERED", attempt.registered, info.clone());
    (info["DIAGNOSTICS_INFO"], info["STATE"]) =
        (json!(attempt.diagnostics), json!(attempt.state.to_string()));
    info["FINAL_STATUS"] = json!(app.final_status.to_string());
    let finished = event(ATTEMPT, "FINISHED", attempt.finished.filter(|_| attempt.state.is_final()), info);
    let events: Vec<_> = registered.into_iter().chain(finished).collect();
    (!events.is_empty()).then(|| {
        json!({
            "entitytype": ATTEMPT, "entity": attempt.id.to_string(), "starttime": attempt.started, "events": events,
            "primaryfilters": prefixed(ATTEMPT, json!({ "PARENT": [app.id.to_string()] })),
        })
    })
}
