//! The two sides of a login: showing a ticket, and checking one.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::gss::{Context, Credential, Name, Usage};
use crate::{Error, Principal, hosts};

/// The realm that `krb5.conf` gives to a name without one.
pub fn default_realm() -> Result<String, Error> {
    let full = Name::of_principal("any")?.in_full()?;
    Ok(full.split_once('@').map_or("", |(_, realm)| realm).to_owned())
}

fn residual(kind: &str, name: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new([kind.as_bytes(), name.as_ref().as_bytes()].concat())
        .map_err(|_| Error::Refused("a name holds a zero byte"))
}

/// The server that a ticket is for.
pub struct Target(Name);

impl Target {
    pub fn principal(principal: &Principal) -> Result<Self, Error> {
        Name::of_principal(&principal.to_string()).map(Self)
    }

    /// `name/host`, with the realm and any canonical name found as `krb5.conf` says.
    pub fn service(name: &str, host: &str) -> Result<Self, Error> {
        Name::of_service(&format!("{name}@{host}")).map(Self)
    }

    /// Fails unless `answer` was made by this target, for that context.
    pub fn confirm(&self, context: &mut Context, answer: &[u8]) -> Result<(), Error> {
        context.confirm(&self.0, answer)
    }
}

/// Where a client's tickets come from. Its calls may wait for the KDC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Initiator {
    /// The ticket that `kinit` has fetched.
    TicketCache,
    /// The library logs in when a ticket is first needed, and again once half of its life has passed. While the KDC
    /// is away, the old ticket serves for as long as it lasts.
    Keytab { principal: Principal, keytab: PathBuf },
}

impl Initiator {
    /// Where the tickets from a keytab are kept. No other process can read it.
    fn cache_of(principal: &Principal) -> String {
        format!("MEMORY:heddle-{principal}")
    }

    fn credential(&self) -> Result<Credential, Error> {
        let Self::Keytab { principal, keytab } = self else {
            return Credential::acquire(None, Usage::Initiate, &[]);
        };
        let store = [
            (c"client_keytab", residual("FILE:", keytab)?),
            (c"ccache", residual("", Self::cache_of(principal))?),
        ];
        Credential::acquire(Some(&Name::of_principal(&principal.to_string())?), Usage::Initiate, &store)
    }

    /// Logs in if need be, and says as whom.
    pub fn principal(&self) -> Result<String, Error> {
        self.credential()?.name()?.in_full()
    }

    /// Returns the token for the server.
    pub fn initiate(&self, target: &Target) -> Result<(Context, Vec<u8>), Error> {
        Context::initiate(&self.credential()?, &target.0)
    }

    /// As [`Self::initiate`], for whichever of the host's names the KDC knows. Without a realm, `krb5.conf` gives it.
    pub fn initiate_at(&self, server: &Principal, host: &str) -> Result<(Target, Context, Vec<u8>), Error> {
        let initiate = |name: String| {
            let target = match server.on(&name) {
                Principal { name, host: Some(host), realm: None } => Target::service(&name, &host),
                principal => Target::principal(&principal),
            }?;
            self.initiate(&target).map(|(context, token)| (target, context, token))
        };
        let host = host.trim_matches(['[', ']']);
        initiate(host.to_owned()).or_else(|first| {
            let others = hosts::names_of(host).into_iter().skip(1).filter(|_| first.is_unknown_server());
            others.map(initiate).find(Result::is_ok).unwrap_or(Err(first))
        })
    }
}

/// Checks tickets against a keytab, which is read anew each time. It never asks the KDC.
pub struct Acceptor(Mutex<Credential>);

pub struct Accepted {
    pub context: Context,
    /// The client's, in full.
    pub principal: String,
    /// Empty unless the client wants the server to prove itself.
    pub answer: Vec<u8>,
}

impl Acceptor {
    /// `None` stands for every `HTTP` principal in the keytab. The record that tells a replayed ticket is kept in
    /// `state_dir`, or else where the library chooses.
    pub fn new(
        principal: Option<&Principal>,
        keytab: &Path,
        state_dir: Option<&Path>,
    ) -> Result<Self, Error> {
        let name =
            principal.map_or_else(|| Name::of_service("HTTP"), |it| Name::of_principal(&it.to_string()))?;
        let acquire = |replays: Option<&Path>| {
            let replays =
                replays.map(|dir| Ok((c"rcache", residual("file2:", dir.join("kerberos-replays"))?)));
            let store = [Ok((c"keytab", residual("FILE:", keytab)?))].into_iter().chain(replays);
            Credential::acquire(Some(&name), Usage::Accept, &store.collect::<Result<Vec<_>, Error>>()?)
        };
        // The library has this kind of record since version 1.18.
        Ok(Self(Mutex::new(acquire(state_dir).or_else(|_| acquire(None))?)))
    }

    pub fn accept(&self, token: &[u8]) -> Result<Accepted, Error> {
        let credential = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (context, client, answer) = Context::accept(&credential, token)?;
        Ok(Accepted { context, principal: client.in_full()?, answer })
    }
}
