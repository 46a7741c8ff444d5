//! `heddle check`: the validator of start-up and refresh, with no server.

mod against;
mod figures;
mod keytabs;
mod start_up;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use heddle_conf::{Loaded, Report, SchedulerType, Source};
use heddle_policy::Resources;
use serde_json::{Map, json};
use url::Url;

use super::Outcome;
use super::yarn::client::server_url;

#[derive(clap::Args)]
pub struct Arguments {
    /// A configuration folder, or one file to read over Hadoop's defaults [with --against: $HADOOP_CONF_DIR]
    #[arg(required_unless_present_any = ["list_keys", "against"])]
    path: Option<PathBuf>,
    /// Use this scheduler, whatever the files say
    #[arg(long, ignore_case = true)]
    scheduler: Option<SchedulerType>,
    /// The number of nodes that the figures are worked out for
    #[arg(long, value_name = "N", default_value_t = 10)]
    nodes: u32,
    /// Each node's memory, in MiB
    #[arg(long, value_name = "M", default_value_t = 102_400)]
    node_mb: u32,
    /// Each node's virtual cores
    #[arg(long, value_name = "V", default_value_t = 32)]
    node_vcores: u32,
    /// Also say whether Heddle could take over from the running ResourceManager at this web address
    #[arg(long, value_name = "URL", value_parser = server_url, conflicts_with = "scheduler")]
    against: Option<Url>,
    /// Override a setting, as with `heddle serve`
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = heddle_conf::parse_override)]
    overrides: Vec<(String, String)>,
    /// Print {accepted, accepted_by_agent, queues, errors, warnings, unserved, takeover} as JSON
    #[arg(long)]
    json: bool,
    /// List Hadoop's keys, each as served, of no consequence here, or not served
    #[arg(long, exclusive = true)]
    list_keys: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { nodes, node_mb, node_vcores, .. } = *arguments;
    if arguments.list_keys {
        return super::print(text::keys().as_bytes());
    }
    let source = Source::locate(arguments.path.clone(), arguments.overrides.clone());
    let path = source.dir.clone().filter(|path| arguments.against.is_none() || !path.is_file());
    let path = path.ok_or("--against needs the configuration folder.")?;
    let cluster = Resources::new(node_mb.into(), node_vcores.into()).times(nodes.into());
    let (loaded, report) = match heddle_conf::load_path(&path, arguments.scheduler, &arguments.overrides) {
        Ok(loaded) => {
            let Loaded { warnings, unserved, refuses_agent, .. } = loaded.clone();
            let mut report = Report { errors: Vec::new(), warnings, unserved, refuses_agent };
            start_up::open_secret_files(&loaded.server.web, &mut report);
            keytabs::check(&loaded.server, &loaded.agent_security, &mut report);
            (report.errors.is_empty().then_some(loaded), report)
        }
        Err(report) => (None, report),
    };
    let scheduler = loaded.as_ref().map(|loaded| loaded.scheduler.clone());
    let takeover = arguments
        .against
        .clone()
        .zip(loaded)
        .map(|(url, loaded)| against::check(url, source, loaded))
        .transpose()?;
    let queues = scheduler.as_ref().map(|config| figures::of_queues(config, cluster)).unwrap_or_default();

    let mut output = String::new();
    if arguments.json {
        let queues: Map<_, _> =
            queues.iter().map(|queue| (queue.path.to_string(), json!(queue.figures))).collect();
        let Report { errors, warnings, unserved, .. } = &report;
        let mut answer = json!({"accepted": scheduler.is_some(), "accepted_by_agent": !report.refuses_agent, "queues": queues, "errors": errors, "warnings": warnings, "unserved": unserved});
        if arguments.against.is_some() {
            answer["takeover"] = json!(takeover);
        }
        output = format!("{answer:#}\n");
    } else {
        if let Some(config) = scheduler.as_ref().filter(|_| takeover.is_none()) {
            let name = config.kind.name();
            output = format!(
                "The {name} scheduler, on {nodes} nodes of {node_mb} MiB and {node_vcores} vcores:\n\n"
            );
            output += &text::tree(&queues);
        }
        output += &text::findings(&report);
        output.extend(takeover.as_ref().map(against::Verdict::lines));
    }
    super::print(output.as_bytes())?;
    Ok(if scheduler.is_some() && takeover.is_none_or(|it| it.safe) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
