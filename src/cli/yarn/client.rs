//! Finds the server, calls it, and prints what it said.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use heddle_api::client::ClientError;
use heddle_api::negotiate::Negotiator;
use heddle_conf::key_stores::Authorities;
use heddle_conf::security::ClientSecurity;
use heddle_conf::{ClientSettings, Source, login, parse_override};
use heddle_kerberos::{ExpectedServer, Initiator};
use heddle_security::tokens::is_token;
use heddle_security::{secret_file, tls};
use heddle_wire::client::{KerberosLogin, Login};
use serde::Serialize;
use url::Url;

use super::Done;
use crate::cli::values::BadValue;

const TOKEN_VARIABLE: &str = "HEDDLE_TOKEN";
const TOKEN_FILE_VARIABLE: &str = "HEDDLE_TOKEN_FILE";
const CA_FILE_VARIABLE: &str = "HEDDLE_CA_FILE";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NoServer(String),
    /// Only a part of what was asked for could be given.
    #[error("{0}")]
    Incomplete(String),
    /// The output went to a program that has seen enough, such as `head`.
    #[error("the output was closed")]
    ReaderLeft,
}

/// The options that every command has.
#[derive(clap::Args)]
#[command(
    next_help_heading = "Common options",
    after_help = "Options take one dash or two, as in `-list` and `--list`."
)]
pub struct Target {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

/// The options that say where the server is.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Common options")]
pub struct Server {
    /// The server's web address [default: yarn.resourcemanager.webapp.address]
    #[arg(long, value_name = "HOST:PORT", env = "HEDDLE_URL", value_parser = server_url)]
    url: Option<Url>,
    /// The Hadoop configuration folder [default: $YARN_CONF_DIR, $HADOOP_CONF_DIR, built-in defaults]
    #[arg(long, alias = "config", value_name = "DIR")]
    conf: Option<PathBuf>,
    /// A setting that beats the files
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// A file that holds your bearer token [default: the token in $HEDDLE_TOKEN]
    #[arg(long, value_name = "FILE", env = TOKEN_FILE_VARIABLE)]
    token_file: Option<PathBuf>,
    /// The authorities to trust for HTTPS, in PEM [default: heddle.http.tls.ca-file, ssl-client.xml, the system's]
    #[arg(long, value_name = "FILE", env = CA_FILE_VARIABLE)]
    ca_file: Option<PathBuf>,
}

pub fn server_url(text: &str) -> Result<Url, BadValue> {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") });
    url.ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(BadValue::Url)
}

pub struct Client {
    pub api: heddle_api::client::Client,
    pub settings: ClientSettings,
    pub json: bool,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Refused(message) => Self::Refused(message),
            ClientError::Silent(..) => Self::NoServer(format!(
                "{error}\nStart one with `heddle serve`, or say where it is with --url or --conf."
            )),
            ClientError::NotHeddle(..) => Self::NoServer(error.to_string()),
        }
    }
}

impl Target {
    pub fn connect(self) -> Result<Client, Failure> {
        Ok(Client { json: self.json, ..self.server.connect()? })
    }
}

pub fn refused(cause: impl ToString) -> Failure {
    Failure::Refused(cause.to_string())
}

impl Server {
    /// With the options that the environment gives.
    pub fn at(url: Option<Url>, source: &Source) -> Self {
        let [token_file, ca_file] =
            [TOKEN_FILE_VARIABLE, CA_FILE_VARIABLE].map(|name| env::var_os(name).map(PathBuf::from));
        Self { url, conf: source.dir.clone(), overrides: source.overrides.clone(), token_file, ca_file }
    }

    pub fn connect(self) -> Result<Client, Failure> {
        let (servers, mut settings) =
            match (self.url, heddle_conf::load_client(&Source::locate(self.conf, self.overrides))) {
                (Some(url), files) => (vec![url], files.unwrap_or_default()),
                (None, files) => {
                    let files = files.map_err(refused)?;
                    let urls: Result<_, _> =
                        files.servers.iter().map(|address| server_url(&address.url())).collect();
                    (urls.map_err(refused)?, files)
                }
            };
        let token = match self.token_file {
            Some(file) => Some(secret_file::read(&file).map_err(refused)?),
            None => env::var(TOKEN_VARIABLE).ok(),
        };
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        if token.as_deref().is_some_and(|token| !is_token(token)) {
            return Err(refused("the token must be one word of visible ASCII, with no name before it."));
        }
        settings.authorities = self.ca_file.map_or(settings.authorities, Authorities::Pem);
        let needs_tls = servers.iter().any(|url: &Url| url.scheme() == "https");
        let tls = needs_tls.then(|| tls::client(&settings.authorities)).transpose().map_err(refused)?;
        let negotiator = Negotiator::new(Initiator::TicketCache, settings.security.web_principal.clone());
        let api =
            heddle_api::client::Client::new(servers, login::name().map(String::from), token, negotiator, tls);
        Ok(Client { api, settings, json: false })
    }
}

impl Client {
    /// For an RPC port. The files say whether it takes tickets, unless the server has said that it `uses_kerberos`.
    pub fn rpc_login(&self, uses_kerberos: bool) -> Option<Login> {
        let ClientSecurity { server, protections, .. } = self.settings.security.clone();
        match server.or_else(|| uses_kerberos.then(ExpectedServer::at_its_address)) {
            Some(server) => {
                Some(KerberosLogin { initiator: Initiator::TicketCache, server, protections }.into())
            }
            None => login::name().map(|name| Login::User(name.to_owned())),
        }
    }

    /// Prints `value` as JSON if that was asked for, and otherwise in words.
    pub fn show<T: Serialize>(&self, value: &T, words: impl FnOnce(&T) -> String) -> Done {
        if !self.json {
            return print(&words(value));
        }
        print(
            &(serde_json::to_string_pretty(value).map_err(|cause| Failure::Refused(cause.to_string()))?
                + "\n"),
        )
    }

    /// Reports a change that has nothing to show for itself.
    pub fn confirm(&self, message: &str) -> Done {
        self.show(&serde_json::json!({ "message": message }), |_| {
            format!("{}\n", heddle_api::text::plain(message))
        })
    }
}

pub fn print(text: &str) -> Done {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(unwritable)
}

pub fn unwritable(cause: io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::ReaderLeft,
        _ => Failure::Refused(format!("the output cannot be written: {cause}")),
    }
}
