//! `heddle run`

use std::ffi::OsString;
use std::io::{self, IsTerminal, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use heddle_agent::is_variable_name;
use heddle_api::logs;
use heddle_api::model::Overview;
use heddle_files::{Site, User};
use heddle_kerberos::Initiator;
use heddle_policy::request::GangAsk;
use heddle_wire::messages::{Credentials, Token};
use heddle_wire::sasl::Protections;

use super::client::{Client, Failure, Server, refused};
use crate::cli::values::{BadValue, read_seconds};
use crate::run::{self, Job, Scheduler};

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Arguments {
    /// The queue to run in
    #[arg(long, short, default_value = "default")]
    queue: String,
    /// How many copies to run. Each finds its number, from 0, in $HEDDLE_COPY
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1,
        value_parser = clap::value_parser!(u32).range(1..=100_000))]
    copies: u32,
    /// The memory of each copy, in MiB
    #[arg(long, value_name = "M", default_value_t = 1024, value_parser = clap::value_parser!(i32).range(1..))]
    mb: i32,
    /// The virtual cores of each copy
    #[arg(long, value_name = "V", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    vcores: i32,
    /// Start all the copies together, or none of them
    #[arg(long)]
    gang: bool,
    /// Give up if the gang has not started by then, such as 90s or 10m [default: the scheduler's]
    #[arg(long, value_name = "TIME", requires = "gang", value_parser = read_seconds)]
    gang_timeout: Option<u32>,
    /// End the run this long after its submission. A short one may use space that is held for gangs
    #[arg(long, value_name = "TIME", value_parser = read_seconds)]
    lifetime: Option<u32>,
    /// The application's name [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// A variable for the command's environment
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = read_variable)]
    env: Vec<String>,
    /// Run in this image, on a node that has the docker runtime
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Send this file along, into each copy's working folder. Together they may have 32 MiB
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Start each line with its copy's number [default: for several copies on a terminal]
    #[arg(long)]
    prefix: bool,
    /// Say nothing of how the run is going, unless it fails
    #[arg(long)]
    quiet: bool,
    /// The program and its arguments. No shell reads them: for one, write `-- sh -c '…'`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    server: Server,
}

fn read_variable(text: &str) -> Result<String, BadValue> {
    let is_variable = text.split_once('=').is_some_and(|(name, _)| is_variable_name(name));
    is_variable.then(|| text.to_owned()).ok_or(BadValue::Variable)
}

pub fn run(arguments: Arguments) -> ExitCode {
    let Arguments { queue, copies, mb, vcores, name, mut env, prefix, quiet, command, server, .. } =
        arguments;
    let Arguments { gang, gang_timeout, lifetime, image, files, .. } = arguments;
    let for_image = |image| ["TYPE=docker".to_owned(), format!("DOCKER_IMAGE={image}")];
    env.extend(
        image.into_iter().flat_map(for_image).map(|variable| format!("YARN_CONTAINER_RUNTIME_{variable}")),
    );
    let size = gang.then(|| format!("{}={copies}", GangAsk::TAG));
    let timeout = gang_timeout.map(|seconds| format!("{}={seconds}", GangAsk::TIMEOUT_TAG));
    let tags = size.into_iter().chain(timeout).collect();
    let name = name.unwrap_or_else(|| command[0].display().to_string());
    let prefix = prefix || copies > 1 && stdout().is_terminal();
    let (scheduler, protections, tokens) = match find(server) {
        Ok(found) => found,
        Err(failure) => return run::give_up(&failure.to_string()).into(),
    };
    let job = Job {
        name,
        queue,
        copies,
        mb,
        vcores,
        tags,
        lifetime,
        variables: env,
        files,
        command,
        prefix,
        quiet,
        protections,
        tokens,
    };
    run::run(job, scheduler).into()
}

/// A copy reaches HDFS with them, and so does its node for its logs. Without the cluster's files there are none.
fn fetch_tokens(client: &Client) -> io::Result<Vec<Token>> {
    let Some(renewer) = client.settings.security.server.as_ref().and_then(|server| server.principal.as_ref())
    else {
        return Ok(Vec::new());
    };
    let (user, renewer) = (
        User::Ticket { initiator: Initiator::TicketCache, acting_for: None },
        renewer.on(client.api.server().host_str().unwrap_or_default()),
    );
    Site::load(&client.settings.file_systems)?.fetch_tokens(&user, &renewer.to_string())
}

/// The web port says where the others are, so one address is all that the user gives.
fn find(server: Server) -> Result<(Scheduler, Protections, Option<Vec<u8>>), Failure> {
    let client = server.connect()?;
    let Overview { rpc_ports: ports, standbys, nodes_use_tls, uses_kerberos, .. } =
        client.api.get(&["cluster"], &[])?;
    let tls = nodes_use_tls.then(|| heddle_security::tls::client(&client.settings.authorities)).transpose();
    logs::reach_nodes(tls.map_err(refused)?, Initiator::TicketCache);
    let tokens =
        fetch_tokens(&client).map_err(|cause| refused(format!("no HDFS token can be had: {cause}")))?;
    let tokens = (!tokens.is_empty()).then(|| Credentials::from_iter(tokens).write());
    let (login, protections) = (client.rpc_login(uses_kerberos), client.settings.security.protections);
    let own = (client.api.at_port(ports.client), client.api.at_port(ports.scheduler));
    let others = standbys.into_iter().map(|standby| (standby.client, standby.scheduler));
    let (client_addresses, master_addresses) = [own].into_iter().chain(others).unzip();
    let scheduler = Scheduler {
        login,
        client_addresses,
        master_addresses,
        explain: Arc::new(move |app| client.api.get(&["apps", &app.to_string(), "explain"], &[]).ok()),
    };
    Ok((scheduler, protections, tokens))
}
