//! Which containers and files the options of `heddle logs` pick.

use clap::ArgGroup;
use heddle_api::model::{AppLogs, ContainerLogs};
use heddle_policy::{AppId, AttemptId, ContainerId};
use regex::Regex;

use crate::cli::values::BadValue;
use crate::cli::yarn::Done;
use crate::cli::yarn::client::Failure;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("whose").required(true).multiple(true)))]
pub struct Choice {
    /// The same as -applicationId
    #[arg(group = "whose", value_name = "APP")]
    bare_app: Option<AppId>,
    /// Such as application_1700000000000_0001
    #[arg(long = "applicationId", group = "whose", value_name = "APP")]
    app: Option<AppId>,
    /// Only the containers of this attempt
    #[arg(long = "applicationAttemptId", group = "whose", value_name = "ATTEMPT")]
    attempt: Option<AttemptId>,
    /// Only these containers
    #[arg(long = "containerId", group = "whose", value_name = "CONTAINER", value_delimiter = ',')]
    containers: Vec<ContainerId>,
    /// Only the containers that ran on this node
    #[arg(long = "nodeAddress", value_name = "HOST[:PORT]")]
    node: Option<String>,
    /// Only the ApplicationMasters of these attempts: numbers, -1 for the latest, or ALL
    #[arg(long, value_name = "ATTEMPTS", value_delimiter = ',', num_args = 1.., allow_negative_numbers = true,
        value_parser = read_master)]
    am: Vec<Master>,
    /// Only the files of these names, or ALL
    #[arg(long = "log_files", alias = "logFiles", value_name = "NAMES", value_delimiter = ',', num_args = 1..)]
    files: Vec<String>,
    /// Only the files in whose names one of these regular expressions is found
    #[arg(long = "log_files_pattern", value_name = "REGEX", num_args = 1.., conflicts_with = "files")]
    patterns: Vec<Regex>,
}

#[derive(Clone, Copy)]
enum Master {
    All,
    Latest,
    Of(u32),
}

fn read_master(text: &str) -> Result<Master, BadValue> {
    match text.trim() {
        all if all.eq_ignore_ascii_case("ALL") => Ok(Master::All),
        "-1" => Ok(Master::Latest),
        number => number.parse().map(Master::Of).map_err(|_| BadValue::Attempt),
    }
}

impl Choice {
    pub fn app(&self) -> Result<AppId, Failure> {
        let named = [self.bare_app, self.app, self.attempt.map(|attempt| attempt.app)].into_iter().flatten();
        let mut named = named.chain(self.containers.iter().map(ContainerId::app));
        let app = named.next().ok_or_else(|| Failure::Refused("name an application.".into()))?;
        named.find(|&other| other != app).map_or(Ok(app), |other| {
            Err(Failure::Refused(format!("the ids belong to two applications, {app} and {other}.")))
        })
    }

    pub fn narrow(&self, logs: &mut AppLogs) {
        let latest = logs.containers.iter().rfind(|container| container.is_am).map(|am| am.id.clone());
        logs.containers.retain(|container| {
            let Ok(id) = container.id.parse::<ContainerId>() else { return false };
            let is_master = |master: &Master| match *master {
                Master::All => true,
                Master::Latest => latest.as_ref() == Some(&container.id),
                Master::Of(number) => number == id.attempt.number,
            };
            self.attempt.is_none_or(|attempt| attempt == id.attempt)
                && (self.containers.is_empty() || self.containers.contains(&id))
                && (self.am.is_empty() || container.is_am && self.am.iter().any(is_master))
                && self.node.as_ref().is_none_or(|node| ran_on(container, node.trim()))
        });
        logs.total = logs.containers.len();
    }

    pub fn wants_file(&self, name: &str) -> bool {
        let is_named = |wanted: &String| [name, "ALL", "*", ".*"].contains(&wanted.trim());
        (self.files.is_empty() || self.files.iter().any(is_named))
            && (self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.is_match(name)))
    }

    fn unknown_container(&self, logs: &AppLogs) -> Option<String> {
        let mut named = self.containers.iter().map(ContainerId::to_string);
        named.find(|id| logs.containers.iter().all(|container| container.id != *id))
    }

    /// Whether containers were named, and all of them are here.
    pub fn is_met_by(&self, logs: &AppLogs) -> bool {
        !self.containers.is_empty() && self.unknown_container(logs).is_none()
    }

    pub fn require_some(&self, logs: &AppLogs) -> Done {
        let app = &logs.app;
        Err(Failure::Refused(match self.unknown_container(logs) {
            Some(id) => format!("{id} is not among the matching containers of {app}."),
            None if !logs.containers.is_empty() => return Ok(()),
            None if logs.ended => format!("{app} had no matching container that the server still knows of."),
            None => format!("{app} has had no matching container yet. See `heddle explain {app}`."),
        }))
    }
}

fn ran_on(container: &ContainerLogs, node: &str) -> bool {
    let host = container.node.rsplit_once(':').map_or("", |(host, _)| host);
    container.node.eq_ignore_ascii_case(node) || host.eq_ignore_ascii_case(node)
}
