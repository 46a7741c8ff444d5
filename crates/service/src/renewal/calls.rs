//! The calls to tokens' issuers. They block threads of their own, of which no user can take many.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use heddle_files::{Renewer, Site, User};
use heddle_policy::{Millis, Name};
use heddle_wire::delegation::RESOURCE_MANAGER;
use heddle_wire::messages::Token;
use tokio::sync::Semaphore;

use crate::app_tokens::{Failure, Renewable};
use crate::service::{Service, blocking};

const PATIENCE: Duration = Duration::from_secs(20);
const CALLS_PER_USER: usize = 8;
static CALLS: Semaphore = Semaphore::const_new(64);

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let why = format!("{:.1000}", error.to_string());
        if error.kind() == ErrorKind::Unsupported { Self::Unsupported(why) } else { Self::Other(why) }
    }
}

impl Service {
    pub(super) async fn renew_at_issuer(self: &Arc<Self>, token: &Renewable) -> Result<Millis, Failure> {
        if token.token.kind != RESOURCE_MANAGER {
            return Ok(self.ask_issuer(token, |renewer, token| renewer.renew(token)).await?);
        }
        if !self.has_issued(&token.token) {
            return Err(Failure::Unsupported(
                "this server has not issued it, or it has been cancelled".to_owned(),
            ));
        }
        let renewed = self.renew_token_as(self.security.own_user().unwrap_or_default(), &token.token).await;
        renewed.map_err(|why| Failure::Other(why.to_string()))
    }

    pub(super) async fn cancel_at_issuer(self: &Arc<Self>, token: &Renewable) -> io::Result<()> {
        match &*token.token.kind {
            RESOURCE_MANAGER => self
                .cancel_token_as(self.security.own_user().unwrap_or_default(), &token.token)
                .await
                .map_err(io::Error::other),
            _ => self.ask_issuer(token, |renewer, token| renewer.cancel(token)).await,
        }
    }

    pub(super) async fn fetch_tokens_for(self: &Arc<Self>, user: &Name) -> io::Result<Vec<Token>> {
        let acting_for = Some(user.to_string());
        let fetch = move |service: &Service, site: &Site| {
            let login = service.security.login.as_ref().ok_or(ErrorKind::Unsupported)?;
            site.fetch_tokens(&User::Ticket { initiator: login.initiator.clone(), acting_for }, &login.user)
        };
        self.in_turn(user, fetch).await
    }

    async fn ask_issuer<T: Send + 'static>(
        self: &Arc<Self>,
        token: &Renewable,
        call: fn(&Renewer<'_>, &Token) -> io::Result<T>,
    ) -> io::Result<T> {
        let Renewable { token, user, settings, .. } = token.clone();
        let ask = move |service: &Service, site: &Site| {
            let (loaded, daemon) = (service.loaded(), User::daemon(service.security.initiator()));
            let timeline_url = loaded.server.timeline.as_ref().map(|server| &*server.url);
            call(&Renewer { site, user: &daemon, timeline_url, settings: &settings }, &token)
        };
        self.in_turn(&user, ask).await
    }

    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        user: &Name,
        work: impl FnOnce(&Service, &Site) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let own_turns = {
            let mut by_user = self.renewals.turns.lock();
            by_user.retain(|_, turns| Arc::strong_count(turns) > 1);
            by_user.entry(user.clone()).or_insert_with(|| Arc::new(Semaphore::new(CALLS_PER_USER))).clone()
        };
        let (turns, service) = ((own_turns.acquire_owned().await, CALLS.acquire().await), self.clone());
        let done = blocking(move || {
            let _turns = turns;
            work(
                &service,
                &Site::load(&service.loaded().server.delegation.file_systems)?.waiting_at_most(PATIENCE),
            )
        });
        done.await.map_err(io::Error::other)?
    }
}
