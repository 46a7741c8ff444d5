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
    /// They are given the keys that sign tokens, so they could start anything anyway.
    node_accounts: Vec<u32>,
    /// The account of the first server that this agent ever reached. The agent keeps it across restarts.
    pub first: Option<u32>,
}

impl Servers {
    pub fn new(trusts_any: bool, node_accounts: &[String], first: Option<u32>) -> Self {
        Self { own: geteuid().as_raw(), trusts_any, node_accounts: user_ids(node_accounts), first }
    }

    pub fn check(&mut self, server: Peer) -> io::Result<()> {
        let uid = match server {
            _ if self.trusts_any => return Ok(()),
            Peer::Remote => return Ok(()),
            Peer::Unknown => return Err(io::Error::other("the server's account is not known")),
            Peer::Account(uid) => uid,
        };
        let is_privileged = uid == ROOT || uid == self.own;
        let expects_another = self.own == ROOT || self.node_accounts.contains(&self.own);
        if !is_privileged && !expects_another {
            return Err(io::Error::other(format!(
                "the server runs as another account (user id {uid}). If that is meant, list this agent's \
                 account in heddle.nodes.accounts, for the server and the agent alike"
            )));
        }
        match *self.first.get_or_insert(uid) {
            first if first == uid || is_privileged || self.node_accounts.contains(&uid) => Ok(()),
            first => Err(io::Error::other(format!(
                "the server ran as user id {first}, and now answers as {uid}. If that is meant, list the \
                 new account in heddle.nodes.accounts, and restart this agent"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obeyed<const N: usize>(own: u32, first: Option<u32>, servers: [u32; N]) -> [bool; N] {
        let mut known = Servers { own, trusts_any: false, node_accounts: vec![500], first };
        servers.map(|uid| known.check(Peer::Account(uid)).is_ok())
    }

    #[test]
    fn an_ordinary_agent_obeys_only_its_own_account_and_root() {
        assert_eq!(obeyed(1000, None, [1001, 1000, ROOT, 1001]), [false, true, true, false]);
    }

    #[test]
    fn an_agent_that_expects_another_account_keeps_to_the_first() {
        assert_eq!(obeyed(ROOT, None, [900, 1001, 900, ROOT]), [true, false, true, true]);
        assert_eq!(obeyed(ROOT, None, [ROOT, 1001]), [true, false]);
        assert_eq!(obeyed(500, None, [900, 1001]), [true, false]);
    }

    #[test]
    fn a_restarted_agent_takes_a_new_account_only_if_it_is_listed() {
        assert_eq!(obeyed(ROOT, Some(900), [1001, 500, 900]), [false, true, true]);
    }
}
