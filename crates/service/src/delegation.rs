//! The server's own delegation tokens: getting, renewing, cancelling, and logging in with one.

use std::sync::Arc;
use std::time::Duration;

use heddle_actors::cluster::{CallResult, ErrorKind};
use heddle_policy::{Millis, Name};
use heddle_security::accounts::{Sender, Trust};
use heddle_store::{Entry, SavedToken};
use heddle_wire::messages::{Token, YarnDelegationTokenIdentifier};

use crate::authorization::{Authorization, User};
use crate::caller::{Caller, Credential};
use crate::error::Error;
use crate::issued_tokens::{Issued, TokenError};
use crate::service::Service;

const MAX_RENEWER_BYTES: usize = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// May get, renew and cancel delegation tokens. Under Kerberos that takes a ticket, so no token can prolong itself.
pub struct TokenManager {
    user: User,
    full_name: Name,
    real_user: Option<Name>,
}

impl Authorization for TokenManager {
    async fn grant(service: &Service, caller: &Caller) -> Result<Self, Error> {
        let user = User::grant(service, caller).await?;
        let has_ticket = matches!(caller.credential, Credential::Ticket(_));
        let needs_ticket = service.security.uses_kerberos() || caller.is_http_write;
        let full_name =
            caller.full_name().filter(|_| has_ticket || !needs_ticket).ok_or(TokenError::NeedsTicket)?;
        Ok(Self { user, full_name, real_user: caller.real_user() })
    }
}

pub struct NewToken {
    pub token: Token,
    pub identifier: YarnDelegationTokenIdentifier,
    pub expires: Millis,
}

impl Service {
    /// It is on disk before it is returned.
    pub async fn issue_token(&self, by: &TokenManager, renewer: &str) -> Result<NewToken, Error> {
        if renewer.len() > MAX_RENEWER_BYTES {
            return Err(ErrorKind::Invalid
                .because(format!("A renewer's name has at most {MAX_RENEWER_BYTES} bytes."))
                .into());
        }
        self.cluster.require_store()?;
        let identifier = YarnDelegationTokenIdentifier {
            owner: by.full_name.to_string(),
            renewer: self
                .security
                .short_name(renewer)
                .map_err(|why| ErrorKind::Invalid.because(why.to_string()))?,
            real_user: by.real_user.as_deref().unwrap_or_default().to_owned(),
            ..Default::default()
        };
        let Sender { is_proved: proved, trust, .. } = by.user.sender;
        let saved =
            SavedToken { identifier: Vec::new(), expires: 0, proved, other_account: trust != Trust::Trusted };
        let (token, Issued { identifier, saved }) = {
            let mut all = self.issued_tokens.lock();
            let (token, issued) = all.issue(
                Issued { identifier, saved },
                &self.loaded().server.delegation,
                self.cluster.wall(),
            )?;
            self.put(Entry::DelegationKeys(all.keys.clone()));
            self.put(Entry::DelegationToken(issued.identifier.sequence_number, Some(issued.saved.clone())));
            (token, issued)
        };
        self.flush().await?;
        Ok(NewToken { token, identifier, expires: saved.expires })
    }

    /// Returns when it now expires.
    pub async fn renew_token(&self, by: &TokenManager, token: &Token) -> Result<Millis, Error> {
        self.renew_token_as(&by.user.who().user, token).await
    }

    /// The server's own user may renew any token that has a renewer.
    pub(crate) async fn renew_token_as(&self, user: &str, token: &Token) -> Result<Millis, Error> {
        let expires = {
            let (mut all, now) = (self.issued_tokens.lock(), self.cluster.wall());
            let YarnDelegationTokenIdentifier { renewer, sequence_number: number, .. } =
                all.verify(token, now)?.identifier.clone();
            if renewer.is_empty() || renewer != user && self.security.own_user() != Some(user) {
                return Err(TokenError::NotRenewer(user.to_owned()).into());
            }
            let saved = all.prolong(number, &self.loaded().server.delegation, now)?;
            self.put(Entry::DelegationToken(number, Some(saved.clone())));
            saved.expires
        };
        Ok(self.flush().await.map(|()| expires)?)
    }

    pub async fn cancel_token(&self, by: &TokenManager, token: &Token) -> Result<(), Error> {
        self.cancel_token_as(&by.user.who().user, token).await
    }

    pub(crate) async fn cancel_token_as(&self, user: &str, token: &Token) -> Result<(), Error> {
        {
            let mut all = self.issued_tokens.lock();
            let YarnDelegationTokenIdentifier { owner, renewer, sequence_number: number, .. } =
                all.verify(token, self.cluster.wall())?.identifier.clone();
            let is_owner = self.security.short_name(&owner).is_ok_and(|owner| owner == user);
            if !is_owner && renewer != user && self.security.own_user() != Some(user) {
                return Err(TokenError::NotOwner(user.to_owned()).into());
            }
            all.remove(number);
            self.put(Entry::DelegationToken(number, None));
        }
        Ok(self.flush().await?)
    }

    pub(crate) fn has_issued(&self, token: &Token) -> bool {
        self.issued_tokens.lock().verify(token, 0).is_ok()
    }

    /// What the holder of this token must show, through SASL, that it knows.
    pub fn delegation_token_password(&self, identifier: &[u8]) -> Result<Vec<u8>, TokenError> {
        Ok(self.issued_tokens.lock().find(identifier, self.cluster.wall())?.1.sign(identifier))
    }

    /// For a connection that has shown the password. It is asked at each call, so a cancellation holds at once.
    pub(crate) fn holder_of_token(&self, identifier: &[u8]) -> Result<(Sender, Option<Name>), Error> {
        let Issued { identifier, saved } =
            self.issued_tokens.lock().find(identifier, self.cluster.wall())?.0.clone();
        // It was issued to a name that was taken on trust, before Kerberos was turned on.
        if self.security.uses_kerberos() && !saved.proved {
            return Err(TokenError::Unknown.into());
        }
        let trust = if saved.other_account { Trust::OtherAccount } else { Trust::Trusted };
        let sender = Sender {
            user: Some(self.security.short_name(&identifier.owner)?.into()),
            is_proved: saved.proved,
            trust,
        };
        Ok((sender, Some(identifier.real_user).filter(|name| !name.is_empty()).map(Name::from)))
    }

    /// For the web port, which takes no name on trust.
    pub(crate) fn holder_of_token_text(&self, text: &str) -> Result<(Sender, Option<Name>), Error> {
        let token =
            Token::from_text(text).ok().filter(|_| self.loaded().server.delegation.are_good_over_http);
        let token = token.ok_or(TokenError::Unknown)?;
        self.issued_tokens.lock().verify(&token, self.cluster.wall())?;
        let holder = self.holder_of_token(&token.identifier)?;
        Ok(Some(holder).filter(|(sender, _)| sender.is_proved).ok_or(TokenError::Unknown)?)
    }

    pub fn issued_token_count(&self) -> usize {
        self.issued_tokens.lock().count()
    }

    /// It never returns.
    pub async fn remove_expired_tokens(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let mut all = self.issued_tokens.lock();
            for number in all.expired(self.cluster.wall()) {
                all.remove(number);
                self.put(Entry::DelegationToken(number, None));
            }
        }
    }

    fn put(&self, entry: Entry) {
        if let Some(store) = &self.store {
            store.put(entry);
        }
    }

    async fn flush(&self) -> CallResult<()> {
        let Some(store) = &self.store else { return Ok(()) };
        store.flush().await.map_err(ErrorKind::unsaved)
    }
}
