//! SASL GSSAPI (RFC 4752): a Kerberos ticket, and then the choice of a protection.

use std::path::Path;

use heddle_kerberos::{Accepted, Acceptor, Context, Error, Principal, Target};

use super::{Protection, Protections, SecurityLayer};
use crate::Malformed;

pub const METHOD: &str = "KERBEROS";
pub const MECHANISM: &str = "GSSAPI";
/// 64 KiB, in three bytes.
const BUFFER_SIZE: [u8; 3] = [1, 0, 0];

/// A daemon's principal, and the keys to check tickets for it.
pub struct KerberosServer {
    pub principal: Principal,
    pub acceptor: Acceptor,
}

impl KerberosServer {
    pub fn new(principal: Principal, keytab: &Path, state_dir: Option<&Path>) -> Result<Self, Error> {
        Ok(Self { acceptor: Acceptor::new(Some(&principal), keytab, state_dir)?, principal })
    }
}

impl From<Error> for Malformed {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

struct GssLayer {
    context: Context,
    encrypts: bool,
}

impl SecurityLayer for GssLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Malformed> {
        Ok(self.context.wrap(message, self.encrypts)?)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Malformed> {
        Ok(self.context.unwrap(wrapped, self.encrypts)?)
    }
}

fn layer(context: Context, level: Protection) -> Option<Box<dyn SecurityLayer>> {
    let layer = GssLayer { context, encrypts: level == Protection::Privacy };
    (level != Protection::Authentication).then(|| Box::new(layer) as _)
}

/// The levels in an offer or a choice, and the name that may follow them.
fn read_levels(message: &[u8]) -> Result<(Protections, &[u8]), Malformed> {
    let ([mask, ..], name) =
        message.split_first_chunk::<4>().ok_or(Malformed::new("no protection is named"))?;
    Ok((Protections(*mask), name))
}

/// The server's side, once it has accepted the ticket.
pub struct ServerExchange {
    accepted: Accepted,
    offered: Protections,
    has_offered: bool,
}

impl ServerExchange {
    pub fn new(accepted: Accepted, offered: Protections) -> Self {
        Self { accepted, offered, has_offered: false }
    }

    /// The next challenge. `None` once the client's choice is due.
    pub fn challenge(&mut self) -> Result<Option<Vec<u8>>, Malformed> {
        let Accepted { answer, context, .. } = &mut self.accepted;
        if !answer.is_empty() {
            return Ok(Some(std::mem::take(answer)));
        }
        let offer = [&[self.offered.0], &BUFFER_SIZE[..]].concat();
        let is_due = !std::mem::replace(&mut self.has_offered, true);
        Ok(is_due.then(|| context.wrap(&offer, false)).transpose()?)
    }

    /// Returns the client's principal.
    pub fn finish(self, choice: &[u8]) -> Result<(String, Option<Box<dyn SecurityLayer>>), Malformed> {
        let Accepted { mut context, principal, .. } = self.accepted;
        let choice = context.unwrap(choice, false)?;
        let (chosen, name) = read_levels(&choice)?;
        let level = self.offered.levels().find(|&level| chosen == level.into());
        match level.filter(|_| name.is_empty() || name == principal.as_bytes()) {
            Some(level) => Ok((principal, layer(context, level))),
            None => {
                Err(Malformed::new("the client asks for a protection or an identity that was not offered"))
            }
        }
    }
}

/// The client's side, once it has sent the ticket.
pub struct ClientExchange {
    target: Target,
    context: Context,
    accepted: Protections,
    is_confirmed: bool,
    chosen: Option<Protection>,
}

impl ClientExchange {
    pub fn new(target: Target, context: Context, accepted: Protections) -> Self {
        Self { target, context, accepted, is_confirmed: false, chosen: None }
    }

    pub fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Malformed> {
        if !self.is_confirmed {
            self.target.confirm(&mut self.context, challenge)?;
            self.is_confirmed = true;
            return Ok(Vec::new());
        }
        let (offered, _) = read_levels(&self.context.unwrap(challenge, false)?)?;
        let level = *self.chosen.insert(self.accepted.choose(offered)?);
        Ok(self.context.wrap(&[&[level as u8], &BUFFER_SIZE[..]].concat(), false)?)
    }

    pub fn has_chosen(&self) -> bool {
        self.chosen.is_some()
    }

    pub fn finish(self) -> Result<Option<Box<dyn SecurityLayer>>, Malformed> {
        let level = self.chosen.ok_or(Malformed::new("the server has not proved who it is"))?;
        Ok(layer(self.context, level))
    }
}
