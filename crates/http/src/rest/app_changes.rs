//! What a client may read and change about one application: state, queue, priority and lifetime.

use heddle_actors::cluster::{AppRecord, AppState};
use heddle_api::time::{iso8601, parse_iso8601};
use heddle_policy::Millis;

use super::apps::queue_name;
use super::doc::{Doc, Root, fields};
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::query::choose;

/// The one kind of timeout that there is.
const LIFETIME: &str = "LIFETIME";

pub async fn state(call: &Call) -> Reply {
    show_state(call, &*call.app().await?)
}

fn show_state(call: &Call, app: &AppRecord) -> Reply {
    call.answer(Root::Bare("appstate"), |doc| doc.put("state", app.state.name()))
}

pub async fn set_state(call: &Call) -> Reply {
    let (app, body) = (call.app().await?, call.fields("appstate")?);
    match AppState::parse(&body.required::<String>("state")?) {
        Some(AppState::Killed) => show_state(
            call,
            &*call.service.kill(&call.user().await?, app.id, body.text("diagnostics")).await?,
        ),
        Some(state) if state == app.state => show_state(call, &app),
        _ => Err(Fault::bad_request("Only 'KILLED' is allowed as a target state.")),
    }
}

pub async fn queue(call: &Call) -> Reply {
    show_queue(call, &*call.app().await?)
}

fn show_queue(call: &Call, app: &AppRecord) -> Reply {
    call.answer(Root::Bare("appqueue"), |doc| doc.put("queue", queue_name(&call.cluster().view(), app)))
}

pub async fn set_queue(call: &Call) -> Reply {
    let (app, queue) = (call.app().await?, call.fields("appqueue")?.required::<String>("queue")?);
    call.subject.set(queue.clone());
    if queue == queue_name(&call.cluster().view(), &app) {
        return show_queue(call, &app);
    }
    show_queue(call, &*call.service.move_app(&call.user().await?, app.id, &queue).await?)
}

pub async fn priority(call: &Call) -> Reply {
    show_priority(call, &*call.app().await?)
}

fn show_priority(call: &Call, app: &AppRecord) -> Reply {
    call.answer(Root::Bare("applicationpriority"), |doc| doc.put("priority", &app.priority))
}

pub async fn set_priority(call: &Call) -> Reply {
    let (app, priority) = (call.app().await?, call.fields("applicationpriority")?.required("priority")?);
    show_priority(call, &*call.service.set_priority(&call.user().await?, app.id, priority).await?)
}

pub async fn timeouts(call: &Call) -> Reply {
    let app = call.app().await?;
    call.answer(Root::Wrapped("timeouts"), |doc| write_timeouts(doc, &app, call.cluster().wall()))
}

pub async fn timeout(call: &Call) -> Reply {
    choose("timeout type", &call.segment("type"), &[LIFETIME])?;
    show_timeout(call, &*call.app().await?)
}

fn show_timeout(call: &Call, app: &AppRecord) -> Reply {
    call.answer(Root::Wrapped("timeout"), |doc| write_timeout(doc, app, call.cluster().wall()))
}

pub async fn set_timeout(call: &Call) -> Reply {
    let (app, body) = (call.app().await?, call.fields("timeout")?);
    choose("timeout type", &body.required::<String>("type")?, &[LIFETIME])?;
    let expires = parse_iso8601(&body.required::<String>("expiryTime")?).map_err(Fault::malformed)?;
    show_timeout(call, &*call.service.set_expiry(&call.user().await?, app.id, expires).await?)
}

pub fn write_timeouts(doc: &mut Doc, app: &AppRecord, now: Millis) {
    doc.list("timeout", [app], |doc, app| write_timeout(doc, app, now));
}

fn write_timeout(doc: &mut Doc, app: &AppRecord, now: Millis) {
    let remaining =
        |expires: Millis| if app.state.is_final() { 0 } else { (expires.saturating_sub(now) / 1000) as i64 };
    fields!(doc;
        "type" => LIFETIME,
        "expiryTime" => app.expires.map_or_else(|| "UNLIMITED".to_owned(), iso8601),
        "remainingTimeInSeconds" => app.expires.map_or(-1, remaining),
    );
}
