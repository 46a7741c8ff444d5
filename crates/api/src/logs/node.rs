//! Reads logs from one node, be it an agent or a stock NodeManager. Every call blocks.

use std::io::{self, BufReader, Read};
use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use heddle_kerberos::Initiator;
use heddle_policy::ContainerId;
use ureq::http::{Request, StatusCode};
use ureq::tls::TlsConfig;
use ureq::{Agent, Body, BodyReader};

use super::{LogFile, read_heading, read_listing};
use crate::address::resolve;
use crate::links::escaped;
use crate::negotiate::Negotiator;

/// Carries the proof that a reader holds a node token of the application.
pub const LOG_PASS_HEADER: &str = "x-heddle-log-pass";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For the head of a reply, and again for its body. A [`LogReader`] that needs longer asks again.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LISTING: u64 = 1 << 20;
const MAX_REFUSAL: u64 = 64 << 10;

/// The way to nodes' web ports. One process serves one cluster.
static NODE_WEB: OnceLock<NodeWeb> = OnceLock::new();

struct NodeWeb {
    agent: Agent,
    over_tls: bool,
    /// A stock NodeManager takes no pass.
    negotiator: Negotiator,
}

impl NodeWeb {
    fn new(tls: Option<TlsConfig>, initiator: Initiator) -> Self {
        let (over_tls, config) = (tls.is_some(), Agent::config_builder().tls_config(tls.unwrap_or_default()));
        let config = config.proxy(None).max_redirects(0).http_status_as_error(false);
        let config = config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_recv_response(Some(TIMEOUT));
        let agent = config.timeout_recv_body(Some(TIMEOUT)).build().new_agent();
        Self { agent, over_tls, negotiator: Negotiator::new(initiator, None) }
    }
}

/// Call it before any log is read. Without it, nodes are taken to speak plain HTTP, and get the user's own ticket.
pub fn reach_nodes(tls: Option<TlsConfig>, initiator: Initiator) {
    let _ = NODE_WEB.set(NodeWeb::new(tls, initiator));
}

pub fn node_scheme() -> &'static str {
    if NODE_WEB.get().is_some_and(|web| web.over_tls) { "https" } else { "http" }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NodeFault {
    #[error("{0}")]
    Silent(String),
    #[error("the node has no such log")]
    Absent,
    #[error("it answers {0}")]
    Refused(StatusCode),
}

fn silent(cause: impl ToString) -> NodeFault {
    NodeFault::Silent(cause.to_string())
}

#[derive(Clone)]
pub struct NodeLogs {
    pub host: String,
    pub http_port: u16,
    /// In whose name to ask.
    pub user: String,
    /// For an agent that takes no name on trust.
    pub pass: String,
}

impl NodeLogs {
    /// There is at least one.
    pub fn files(&self, container: ContainerId) -> Result<Vec<LogFile>, NodeFault> {
        let mut reply = self.get(&format!("{container}/logs?"), "application/json")?;
        let files = read_listing(&reply.with_config().limit(MAX_LISTING).read_json().map_err(silent)?);
        if files.is_empty() { Err(NodeFault::Absent) } else { Ok(files) }
    }

    /// A part of a file that [`Self::files`] has listed. Nothing is asked for before the first read.
    pub fn read(&self, container: ContainerId, file: &LogFile, part: Range<u64>) -> LogReader {
        let path = format!("{container}/logs/{}", escaped(&file.name));
        LogReader { node: self.clone(), path, length: file.bytes, part, reply: None }
    }

    fn get(&self, path: &str, accept: &str) -> Result<Body, NodeFault> {
        let address = resolve(&self.host, self.http_port).map_err(silent)?;
        let NodeWeb { agent, over_tls, negotiator } =
            NODE_WEB.get_or_init(|| NodeWeb::new(None, Initiator::TicketCache));
        // A certificate is for a name, and proves more than the check of the address does.
        let site = match self.host.parse::<Ipv6Addr>() {
            _ if !over_tls => format!("http://{address}"),
            Ok(literal) => format!("https://[{literal}]:{}", self.http_port),
            Err(_) => format!("https://{}:{}", self.host, self.http_port),
        };
        let url = format!("{site}/ws/v1/node/containers/{path}user.name={}", escaped(&self.user));
        let request = Request::get(url).header("accept", accept).header(LOG_PASS_HEADER, &self.pass);
        let (head, mut body) = negotiator
            .run(agent, request.body(&[][..]).map_err(silent)?, Some(&self.host))
            .map_err(silent)?
            .into_parts();
        if head.status == StatusCode::OK {
            return Ok(body);
        }
        // A NodeManager without the logs redirects to its log server, or wraps its 404 in a 500.
        let text = body.with_config().limit(MAX_REFUSAL).read_to_string().unwrap_or_default();
        let is_absent = head.status == StatusCode::NOT_FOUND || head.status.is_redirection();
        Err(match is_absent || text.contains("NotFoundException") {
            true => NodeFault::Absent,
            false => NodeFault::Refused(head.status),
        })
    }
}

/// It yields the whole part or fails.
pub struct LogReader {
    node: NodeLogs,
    path: String,
    /// The file's, when last heard of.
    length: u64,
    /// What is left to read.
    part: Range<u64>,
    reply: Option<BufReader<BodyReader<'static>>>,
}

impl LogReader {
    /// The API has no offsets, only "the last N bytes" of a file that may be growing. So this asks
    /// for more than it needs, learns from the heading where the reply starts, and skips the surplus.
    fn open(&mut self) -> io::Result<BufReader<BodyReader<'static>>> {
        for slack in [1 << 12, 1 << 20, 1 << 28, 1 << 60] {
            let last = self.length.saturating_sub(self.part.start).saturating_add(slack).min(i64::MAX as u64);
            let reply = self.node.get(&format!("{}?size=-{last}&", self.path), "text/plain");
            let mut reply = BufReader::new(reply.map_err(io::Error::other)?.into_reader());
            self.length = read_heading(&mut reply)?;
            if self.length < self.part.end {
                break;
            }
            if let Some(surplus) = self.part.start.checked_sub(self.length.saturating_sub(last)) {
                io::copy(&mut reply.by_ref().take(surplus), &mut io::sink())?;
                return Ok(reply);
            }
        }
        Err(io::Error::other("the file was cut short while it was read"))
    }
}

impl Read for LogReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() || buffer.is_empty() {
            return Ok(0);
        }
        let left = self.part.end - self.part.start;
        let count = match self.reply.as_mut().map(|reply| reply.take(left).read(buffer)) {
            Some(Ok(count @ 1..)) => count,
            _ => {
                let reply = self.open()?;
                self.reply.insert(reply).take(left).read(buffer)?
            }
        };
        self.part.start += count as u64;
        if count == 0 { Err(io::Error::other("the node's reply ends early")) } else { Ok(count) }
    }
}
