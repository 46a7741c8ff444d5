//! Whose rights count on HDFS and its key server.

use std::sync::Arc;

use heddle_kerberos::Initiator;
use heddle_wire::messages::Token;

#[derive(Clone, Debug)]
pub enum User {
    /// Without Kerberos the name is taken on trust. With it, only the tokens count.
    Named {
        name: String,
        tokens: Arc<[Token]>,
    },
    Ticket {
        initiator: Initiator,
        acting_for: Option<String>,
    },
}

impl User {
    pub fn named(name: &str) -> Self {
        Self::Named { name: name.to_owned(), tokens: Arc::default() }
    }

    /// A daemon: its principal if it has one, and otherwise its account.
    pub fn daemon(initiator: Option<&Initiator>) -> Self {
        match initiator {
            Some(initiator) => Self::Ticket { initiator: initiator.clone(), acting_for: None },
            None => Self::named(heddle_conf::login::name().unwrap_or("yarn")),
        }
    }
}
