//! `heddle application`

use clap::ArgGroup;
use heddle_actors::cluster::AppState;
use heddle_api::model::{Amount, App, AppPage, Overview};
use heddle_api::text::{DEFAULT_PARTITION, plain};
use heddle_api::time::iso8601;
use heddle_policy::AppId;
use serde_json::{Value, json};
use ureq::http::Method;

use super::Done;
use super::client::{Client, Failure, Target};
use super::text::{NOT_KNOWN, columns, report};
use crate::cli::values::BadValue;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), rename_all = "camelCase", arg_required_else_help = true)]
pub struct Arguments {
    /// List applications
    #[arg(long, group = "action")]
    list: bool,
    /// With -list: states joined by commas, or ALL [default: SUBMITTED,ACCEPTED,RUNNING]
    #[arg(long, value_name = "STATES", num_args = 1.., value_delimiter = ',', value_parser = read_state)]
    app_states: Vec<States>,
    /// With -list: types joined by commas
    #[arg(long, value_name = "TYPES", num_args = 1.., value_delimiter = ',')]
    app_types: Vec<String>,
    /// With -list: tags joined by commas
    #[arg(long, value_name = "TAGS", num_args = 1.., value_delimiter = ',')]
    app_tags: Vec<String>,
    /// Show one application
    #[arg(long, group = "action", value_name = "APP")]
    status: Option<AppId>,
    /// Kill applications
    #[arg(long, group = "action", value_name = "APP", num_args = 1..)]
    kill: Vec<AppId>,
    /// Move an application to the queue given with -queue
    #[arg(long, group = "action", value_name = "APP", requires = "queue")]
    movetoqueue: Option<AppId>,
    /// With -movetoqueue: where to. With -list: only this queue and those below it
    #[arg(long)]
    queue: Option<String>,
    /// Move the application given with -appId
    #[arg(long, group = "action", value_name = "QUEUE", requires = "app_id")]
    change_queue: Option<String>,
    /// Set the priority of the application given with -appId
    #[arg(
        long,
        group = "action",
        value_name = "PRIORITY",
        requires = "app_id",
        allow_negative_numbers = true
    )]
    update_priority: Option<i32>,
    /// End the application given with -appId this many seconds from now
    #[arg(long, group = "action", value_name = "SECONDS", requires = "app_id")]
    update_lifetime: Option<u32>,
    /// The application to change
    #[arg(long, value_name = "APP")]
    app_id: Option<AppId>,
    #[command(flatten)]
    target: Target,
}

fn read_state(text: &str) -> Result<States, BadValue> {
    if text.trim().eq_ignore_ascii_case("ALL") {
        return Ok(States(AppState::ALL.to_vec()));
    }
    let state =
        AppState::parse(text).map(|state| vec![state]).or_else(|| text.trim().is_empty().then(Vec::new));
    state.map(States).ok_or(BadValue::AppState)
}

/// What one word of `-appStates` stands for.
#[derive(Clone)]
struct States(Vec<AppState>);

pub fn run(arguments: Arguments) -> Done {
    let client = arguments.target.connect()?;
    let change = |app: AppId, what: &str, body: Value, words: &dyn Fn(&App) -> String| {
        client.api.change(Method::PUT, &["apps", &app.to_string(), what], &[], &body)?;
        client.show(&fetch(&client, app)?, words)
    };
    let moved =
        arguments.movetoqueue.zip(arguments.queue.clone()).or(arguments.app_id.zip(arguments.change_queue));
    if let Some((app, queue)) = moved {
        let words = |_: &App| {
            format!("Moving application {app} to queue {}\nSuccessfully completed move.\n", plain(&queue))
        };
        change(app, "queue", json!({ "queue": queue }), &words)
    } else if let Some((app, priority)) = arguments.app_id.zip(arguments.update_priority) {
        let words = |app: &App| {
            format!(
                "Successfully updated the application with id {} with priority {}\n",
                app.id, app.priority
            )
        };
        change(app, "priority", json!({ "priority": priority }), &words)
    } else if let Some((app, seconds)) = arguments.app_id.zip(arguments.update_lifetime) {
        let expires = client.api.get::<Overview>(&["cluster"], &[])?.now + u64::from(seconds) * 1000;
        let words = |app: &App| {
            format!(
                "Successfully updated LIFETIME of an application {}. New expiry time is {}\n",
                app.id,
                expiry(app)
            )
        };
        change(app, "timeout", json!({ "type": "LIFETIME", "expiryTime": iso8601(expires) }), &words)
    } else if let Some(app) = arguments.status {
        client.show(&fetch(&client, app)?, status)
    } else if arguments.list {
        let states = arguments.app_states.into_iter().flat_map(|states| states.0).collect();
        list(&client, states, &arguments.app_types, &arguments.app_tags, arguments.queue.as_deref())
    } else {
        kill(&client, &arguments.kill)
    }
}

pub fn fetch(client: &Client, app: AppId) -> Result<App, Failure> {
    Ok(client.api.get(&["apps", &app.to_string()], &[])?)
}

/// One that cannot be killed does not save the others.
fn kill(client: &Client, apps: &[AppId]) -> Done {
    let (mut ended, mut words, mut refusals) = (Vec::new(), String::new(), Vec::new());
    for &id in apps {
        let outcome = fetch(client, id).and_then(|app| {
            if app.finished_at.is_some() {
                return Ok((format!("Application {id} has already finished \n"), app));
            }
            client.api.change(
                Method::PUT,
                &["apps", &app.id, "state"],
                &[],
                &json!({ "state": "KILLED" }),
            )?;
            Ok((format!("Killing application {id}\n"), fetch(client, id).unwrap_or(app)))
        });
        match outcome {
            Ok((line, app)) => {
                words += &line;
                ended.push(app);
            }
            Err(Failure::Refused(why)) => refusals.push(why),
            Err(other) => return Err(other),
        }
    }
    client.show(&ended, |_| words)?;
    if refusals.is_empty() { Ok(()) } else { Err(Failure::Refused(refusals.join("\n"))) }
}

fn list(
    client: &Client,
    mut states: Vec<AppState>,
    kinds: &[String],
    tags: &[String],
    queue: Option<&str>,
) -> Done {
    const WIDTHS: [usize; 9] = [30, 20, 20, 10, 10, 18, 18, 15, 35];
    if states.is_empty() {
        states = vec![AppState::Submitted, AppState::Accepted, AppState::Running];
    }
    let states: Vec<_> =
        AppState::ALL.iter().filter(|state| states.contains(state)).map(|state| state.name()).collect();
    let (states, kinds, tags) = (states.join(", "), kinds.join(", ").to_uppercase(), tags.join(", "));
    let filter = [
        ("states", &*states),
        ("applicationTypes", &kinds),
        ("applicationTags", &tags),
        ("queue", queue.unwrap_or("")),
    ];
    let (mut apps, mut after) = (Vec::new(), Some(String::new()));
    while let Some(last) = after {
        let page: AppPage =
            client.api.get(&["apps"], &[&filter[..], &[("limit", "1000"), ("after", &last)]].concat())?;
        apps.extend(page.apps);
        after = page.next;
    }
    client.show(&apps, |apps| {
        let (kinds, tags, count) = (plain(&kinds), plain(&tags), apps.len());
        let mut out = format!("Total number of applications (application-types: [{kinds}], states: [{states}] and tags: [{tags}]):{count}\n");
        out += &columns(WIDTHS, [&"Application-Id", &"Application-Name", &"Application-Type", &"User", &"Queue", &"State", &"Final-State", &"Progress", &"Tracking-URL"]);
        for app in apps {
            out += &columns(WIDTHS, [&app.id, &app.name, &app.kind, &app.user, &app.queue, &app.state, &app.final_status, &progress(app), &tracking_url(app)]);
        }
        out
    })
}

fn progress(app: &App) -> String {
    format!("{}%", (app.progress * 10_000.0).round() / 100.0)
}

fn tracking_url(app: &App) -> &str {
    let after_its_end = app.tracking_url.as_deref().filter(|_| ["FAILED", "KILLED"].contains(&&*app.state));
    after_its_end.or(app.original_tracking_url.as_deref()).unwrap_or(NOT_KNOWN)
}

fn expiry(app: &App) -> String {
    app.expires_at.map_or_else(|| "UNLIMITED".to_owned(), iso8601)
}

fn status(app: &App) -> String {
    let seconds = |amount: &Amount| {
        let others = amount.other.iter().map(|(name, value)| format!(", {value} {name}-seconds"));
        format!("{} MB-seconds, {} vcore-seconds{}", amount.mb, amount.vcores, others.collect::<String>())
    };
    let label = |label: &Option<String>, unset: &str| match label.as_deref() {
        Some("") => DEFAULT_PARTITION.to_owned(),
        label => label.unwrap_or(unset).to_owned(),
    };
    let attempt = app.attempts.last();
    let fields = report(&[
        ("Application-Id", &app.id),
        ("Application-Name", &app.name),
        ("Application-Type", &app.kind),
        ("User", &app.user),
        ("Queue", &app.queue),
        ("Application Priority", &app.priority),
        ("Start-Time", &app.submitted_at),
        ("Finish-Time", &app.finished_at.unwrap_or(0)),
        ("Progress", &progress(app)),
        ("State", &app.state),
        ("Final-State", &app.final_status),
        ("Tracking-URL", &tracking_url(app)),
        ("RPC Port", &attempt.map_or(-1, |attempt| attempt.rpc_port)),
        ("AM Host", &attempt.and_then(|attempt| attempt.host.as_deref()).unwrap_or(NOT_KNOWN)),
        ("Aggregate Resource Allocation", &seconds(&app.resource_seconds)),
        ("Aggregate Resource Preempted", &seconds(&app.preempted_resource_seconds)),
        ("Log Aggregation Status", &"DISABLED"),
        ("Diagnostics", &app.diagnostics),
        ("Unmanaged Application", &app.unmanaged),
        ("Application Node Label Expression", &label(&app.label, "<Not set>")),
        ("AM container Node Label Expression", &label(&app.am_label, DEFAULT_PARTITION)),
    ]);
    let remaining = app.remaining_millis.map_or(-1, |millis| (millis / 1000) as i64);
    format!(
        "Application Report : \n{fields}\tTimeoutType : LIFETIME\tExpiryTime : {}\tRemainingTime : {remaining}seconds\n",
        expiry(app)
    )
}
