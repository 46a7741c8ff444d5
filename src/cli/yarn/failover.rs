//! The part of `heddle rmadmin` that concerns failover. It calls each server's administration port.

use std::time::Duration;

use heddle_conf::HaPeer;
use heddle_wire::client::{Error, Login, Retry, RmProxy};
use heddle_wire::protocols::failover::{
    GetServiceStatus, MonitorHealth, TransitionToActive, TransitionToStandby,
};
use heddle_wire::{Method, messages as pb};
use serde::Serialize;

use super::Done;
use super::client::{Client, Failure};

const STATE_TIMEOUT: Duration = Duration::from_secs(5);
const TRANSITION_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(about = None, long_about = None, rename_all = "camelCase")]
#[group(id = "failover")]
pub struct Arguments {
    /// Print whether a server is active or a standby
    #[arg(long, group = "action", value_name = "ID")]
    get_service_state: Option<String>,
    /// Print that of every server
    #[arg(long, group = "action")]
    get_all_service_state: bool,
    /// Fail unless a server reaches ZooKeeper and can write its store
    #[arg(long, group = "action", value_name = "ID")]
    check_health: Option<String>,
    /// Make a server the leader, if none leads
    #[arg(long, group = "action", value_name = "ID")]
    transition_to_active: Option<String>,
    /// Make the leader step down
    #[arg(long, group = "action", value_name = "ID")]
    transition_to_standby: Option<String>,
    /// With a transition: make it although failover is automatic
    #[arg(long)]
    forcemanual: bool,
}

#[derive(Serialize)]
struct State {
    id: String,
    address: String,
    state: String,
}

impl Arguments {
    /// `None` if none of these actions was chosen.
    pub fn run(&self, client: &Client) -> Option<Done> {
        let source = if self.forcemanual {
            pb::HaRequestSource::RequestByUserForced
        } else {
            pb::HaRequestSource::RequestByUser
        };
        let req_info = pb::HaStateChangeRequestInfo { req_source: source.into() };
        Some(if let Some(id) = &self.get_service_state {
            find(client, id)
                .and_then(|peer| state(client, peer))
                .and_then(|it| client.show(&it, |it| format!("{}\n", it.state)))
        } else if self.get_all_service_state {
            all_states(client)
        } else if let Some(id) = &self.check_health {
            order::<MonitorHealth>(client, id, &pb::Empty {}, "healthy")
        } else if let Some(id) = &self.transition_to_active {
            order::<TransitionToActive>(client, id, &pb::TransitionToActiveRequest { req_info }, "active")
        } else {
            let id = self.transition_to_standby.as_ref()?;
            order::<TransitionToStandby>(
                client,
                id,
                &pb::TransitionToStandbyRequest { req_info },
                "a standby",
            )
        })
    }
}

fn peers(client: &Client) -> Result<&[HaPeer], Failure> {
    let off = || {
        Failure::Refused("failover is not on in this configuration (yarn.resourcemanager.ha.enabled).".into())
    };
    Some(&client.settings.peers[..]).filter(|peers| !peers.is_empty()).ok_or_else(off)
}

fn find<'a>(client: &'a Client, id: &str) -> Result<&'a HaPeer, Failure> {
    let peers = peers(client)?;
    peers.iter().find(|peer| peer.id == id.trim()).ok_or_else(|| {
        let ids = peers.iter().map(|peer| &*peer.id).collect::<Vec<_>>().join(", ");
        Failure::Refused(format!("no server is called {id}. There are {ids}."))
    })
}

fn call<M: Method>(
    client: &Client,
    peer: &HaPeer,
    request: &M::Request,
    call_timeout: Duration,
) -> Result<M::Response, Failure> {
    let login = client.rpc_login(false).unwrap_or(Login::User(String::new()));
    let once = Retry::once(call_timeout);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::from);
    let outcome = runtime.and_then(|it| {
        it.block_on(RmProxy::new([peer.admin.to_string()], login, once).call::<M>(request))
            .map_err(|error| error.cause)
    });
    outcome.map_err(|error| match error {
        Error::Remote(refusal) => {
            // A Java ResourceManager sends its stack too.
            let words = refusal.message.split("\n\tat ").next().unwrap_or_default();
            let advice = if words.contains("Manual failover for this ResourceManager is disallowed") {
                " Add --forcemanual."
            } else {
                ""
            };
            Failure::Refused(format!("{words}{advice}"))
        }
        failure @ Error::Kerberos(_) => Failure::Refused(failure.to_string()),
        cause => Failure::NoServer(format!("{} does not answer at {} ({cause}).", peer.id, peer.admin)),
    })
}

fn order<M: Method>(client: &Client, id: &str, request: &M::Request, outcome: &str) -> Done {
    call::<M>(client, find(client, id)?, request, TRANSITION_TIMEOUT)?;
    client.confirm(&format!("{id} is {outcome}."))
}

fn described(peer: &HaPeer, state: String) -> State {
    State { id: peer.id.clone(), address: peer.admin.to_string(), state }
}

fn state(client: &Client, peer: &HaPeer) -> Result<State, Failure> {
    let status = call::<GetServiceStatus>(client, peer, &pb::Empty {}, STATE_TIMEOUT)?;
    Ok(described(peer, format!("{:?}", status.state()).to_lowercase()))
}

fn all_states(client: &Client) -> Done {
    let failed = |peer, why| described(peer, format!("Failed to connect: {why}"));
    let states: Vec<_> = peers(client)?
        .iter()
        .map(|peer| state(client, peer).unwrap_or_else(|why| failed(peer, why)))
        .collect();
    let line =
        |State { address, state, .. }: &State| format!("{address:<50} {}\n", heddle_api::text::plain(state));
    client.show(&states, |states| states.iter().map(line).collect())
}
