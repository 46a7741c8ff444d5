//! Which accounts of its own machine an agent takes for its server.
//!
//! While the server is down any account can listen on its port, and an agent runs what its server sends.

use std::io;

use heddle_wire::peer::Peer;
use nix::unistd::geteuid;

use crate::accounts::{ROOT, user_ids};

pub struct Servers {
    own: u32,
    trusts_any: bool,
    /// Whether the server may well be another account: this one is root, or is listed as a node's.
    expects_another: bool,
    first: Option<u32>,
}

impl Servers {
    pub fn new(trusts_any: bool, node_accounts: &[String]) -> Self {
        let own = geteuid().as_raw();
        let expects_another = own == ROOT || user_ids(node_accounts).contains(&own);
        Self { own, trusts_any, expects_another, first: None }
    }

    pub fn check(&mut self, server: Peer) -> io::Result<()> {
        let uid = match server {
            _ if self.trusts_any => return Ok(()),
            Peer::Remote => return Ok(()),
            Peer::Unknown => return Err(io::Error::other("the server's account is not known")),
            Peer::Account(uid) => uid,
        };
        let is_privileged = uid == ROOT || uid == self.own;
        if !is_privileged && !self.expects_another {
            return Err(io::Error::other(format!(
                "the server runs as another account (user id {uid}). If that is meant, list this agent's \
                 account in heddle.nodes.accounts, for the server and the agent alike"
            )));
        }
        match *self.first.get_or_insert(uid) {
            first if first == uid || is_privileged => Ok(()),
            first => Err(io::Error::other(format!(
                "the server ran as user id {first}, and now answers as {uid}. If that is meant, restart this agent"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obeyed<const N: usize>(own: u32, expects_another: bool, servers: [u32; N]) -> [bool; N] {
        let mut known = Servers { own, trusts_any: false, expects_another, first: None };
        servers.map(|uid| known.check(Peer::Account(uid)).is_ok())
    }

    #[test]
    fn an_ordinary_agent_obeys_only_its_own_account_and_root() {
        assert_eq!(obeyed(1000, false, [1001, 1000, ROOT, 1001]), [false, true, true, false]);
    }

    #[test]
    fn an_agent_that_expects_another_account_keeps_to_the_first() {
        assert_eq!(obeyed(ROOT, true, [900, 1001, 900, ROOT]), [true, false, true, true]);
        assert_eq!(obeyed(ROOT, true, [ROOT, 1001]), [true, false]);
    }
}
