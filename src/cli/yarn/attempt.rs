//! `heddle applicationattempt` and `heddle container`

use clap::ArgGroup;
use heddle_api::model::{Attempt, Container};
use heddle_conf::web::scheme;
use heddle_policy::{AppId, AttemptId, ContainerId};
use serde_json::Value;
use time::OffsetDateTime;
use time::macros::format_description;
use ureq::http::Method;

use super::Done;
use super::application::fetch;
use super::client::{Client, Failure, Target};
use super::text::{NOT_KNOWN, columns, report};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), arg_required_else_help = true)]
pub struct Attempts {
    /// List an application's attempts
    #[arg(long, group = "action", value_name = "APP")]
    list: Option<AppId>,
    /// Show one attempt
    #[arg(long, group = "action", value_name = "ATTEMPT")]
    status: Option<AttemptId>,
    /// Fail an attempt
    #[arg(long, group = "action", value_name = "ATTEMPT")]
    fail: Option<AttemptId>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("action").required(true)), arg_required_else_help = true)]
pub struct Containers {
    /// List the live containers of an attempt, or of an application
    #[arg(long, group = "action", value_name = "ATTEMPT", value_parser = read_owner)]
    list: Option<Owner>,
    /// Show one container
    #[arg(long, group = "action", value_name = "CONTAINER")]
    status: Option<ContainerId>,
    /// Signal a container
    #[arg(long, group = "action", value_name = "CONTAINER")]
    signal: Option<ContainerId>,
    /// With -signal: OUTPUT_THREAD_DUMP (the default), GRACEFUL_SHUTDOWN or FORCEFUL_SHUTDOWN
    #[arg(requires = "signal")]
    command: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy)]
enum Owner {
    App(AppId),
    Attempt(AttemptId),
}

fn read_owner(text: &str) -> Result<Owner, heddle_policy::ids::BadId> {
    text.parse().map(Owner::App).or_else(|_| text.parse().map(Owner::Attempt))
}

/// The attempt, and whether it is its application's latest.
fn find(client: &Client, id: AttemptId) -> Result<(Attempt, bool), Failure> {
    let mut attempts = fetch(client, id.app)?.attempts;
    let position = attempts.iter().position(|attempt| attempt.id == id.to_string());
    let position = position.ok_or_else(|| {
        Failure::Refused(format!("Application Attempt with id '{id}' doesn't exist in RM."))
    })?;
    Ok((attempts.remove(position), position == attempts.len()))
}

fn master(attempt: &Attempt) -> &str {
    attempt.am_container.as_ref().map_or(NOT_KNOWN, |container| &container.id)
}

pub fn attempts(arguments: Attempts) -> Done {
    const WIDTHS: [usize; 4] = [30, 20, 35, 35];
    let client = arguments.target.connect()?;
    if let Some(id) = arguments.fail {
        client.api.administer(&["attempts", &id.to_string(), "fail"], &[])?;
        client.confirm(&format!("Failing attempt {id} of application {}", id.app))?;
    }
    if let Some(id) = arguments.status {
        client.show(&find(&client, id)?.0, |attempt| {
            let fields = report(&[
                ("ApplicationAttempt-Id", &attempt.id),
                ("State", &attempt.state),
                ("AMContainer", &master(attempt)),
                ("Tracking-URL", &attempt.tracking_url),
                ("RPC Port", &attempt.rpc_port),
                ("AM Host", &attempt.host.as_deref().unwrap_or(NOT_KNOWN)),
                ("Diagnostics", &attempt.diagnostics),
            ]);
            format!("Application Attempt Report : \n{fields}")
        })?;
    }
    let Some(app) = arguments.list else { return Ok(()) };
    client.show(&fetch(&client, app)?.attempts, |attempts| {
        let mut out = format!("Total number of application attempts :{}\n", attempts.len());
        out += &columns(WIDTHS, [&"ApplicationAttempt-Id", &"State", &"AM-Container-Id", &"Tracking-URL"]);
        out.extend(attempts.iter().map(|attempt| {
            columns(WIDTHS, [&attempt.id, &attempt.state, &master(attempt), &attempt.tracking_url])
        }));
        out
    })
}

pub fn containers(arguments: Containers) -> Done {
    let client = arguments.target.connect()?;
    let live = |app: AppId| client.api.get::<Vec<Container>>(&["apps", &app.to_string(), "containers"], &[]);
    if let Some(id) = arguments.signal {
        let command = arguments.command.as_deref().unwrap_or("OUTPUT_THREAD_DUMP");
        client.api.change(
            Method::POST,
            &["containers", &id.to_string(), "signal", command],
            &[],
            &Value::Null,
        )?;
        client.confirm(&format!("Signalling container {id}"))?;
    }
    if let Some(id) = arguments.status {
        let container = live(id.app())?.into_iter().find(|container| container.id == id.to_string());
        client.show(
            &container
                .ok_or_else(|| Failure::Refused(format!("Container with id '{id}' doesn't exist in RM.")))?,
            status,
        )?;
    }
    match arguments.list {
        None => Ok(()),
        Some(Owner::Attempt(id)) if !find(&client, id)?.1 => client.show(&Vec::new(), |none| list(none)),
        Some(Owner::App(app) | Owner::Attempt(AttemptId { app, .. })) => {
            client.show(&live(app)?, |live| list(live))
        }
    }
}

fn list(containers: &[Container]) -> String {
    const WIDTHS: [usize; 7] = [30, 20, 20, 20, 20, 20, 35];
    let mut out = format!("Total number of containers :{}\n", containers.len());
    out += &columns(
        WIDTHS,
        [&"Container-Id", &"Start Time", &"Finish Time", &"State", &"Host", &"Node Http Address", &"LOG-URL"],
    );
    for container in containers {
        let layout = format_description!(
            "[weekday repr:short] [month repr:short] [day] [hour]:[minute]:[second] +0000 [year]"
        );
        let started = OffsetDateTime::from_unix_timestamp((container.granted_at / 1000) as i64).ok();
        let started = started.and_then(|at| at.format(layout).ok()).unwrap_or_default();
        let web = node_web(container);
        out += &columns(
            WIDTHS,
            [&container.id, &started, &NOT_KNOWN, &"RUNNING", &container.node, &web, &container.log_url],
        );
    }
    out
}

fn status(container: &Container) -> String {
    let fields = report(&[
        ("Container-Id", &container.id),
        ("Start-Time", &container.granted_at),
        ("Finish-Time", &0),
        ("State", &"RUNNING"),
        ("Execution-Type", &"GUARANTEED"),
        ("LOG-URL", &container.log_url),
        ("Host", &container.node),
        ("NodeHttpAddress", &node_web(container)),
        ("ExposedPorts", &""),
        ("Diagnostics", &""),
        ("Size", &container.size),
    ]);
    format!("Container Report : \n{fields}")
}

/// The link to its logs knows whether nodes speak TLS.
fn node_web(container: &Container) -> String {
    format!("{}://{}", scheme(container.log_url.starts_with("https:")), container.node_http_address)
}
