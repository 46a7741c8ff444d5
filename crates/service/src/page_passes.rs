//! The passes with which a browser reads an application's own page, at an origin that has no other credential.

use heddle_actors::cluster::{Access, AppRecord, CallResult};
use heddle_security::passes::PagePass;
use heddle_wire::peer::Peer;

use crate::apps::ViewableApp;
use crate::authorization::User;
use crate::caller::identify;
use crate::service::Service;

impl Service {
    /// Only the account of `peer` can use it.
    pub fn issue_page_pass(&self, user: &User, app: &ViewableApp, peer: Peer) -> String {
        let rings = self.master_keys();
        PagePass { key: rings.attempt.current(), app, peer, now: self.cluster.now() }.issue(&user.who().user)
    }

    /// The user that the pass was issued to, while it holds. One who may no longer view `app` is refused.
    pub async fn page_pass_holder(
        &self,
        app: &AppRecord,
        peer: Peer,
        pass: &str,
    ) -> CallResult<Option<String>> {
        let now = self.cluster.now();
        let holder = PagePass { key: self.master_keys().attempt.current(), app, peer, now }.holder(pass);
        if let Some(user) = &holder {
            self.actors().app_for(
                app.id,
                &identify(user, &self.security, &self.loaded()).await?,
                Access::View,
            )?;
        }
        Ok(holder)
    }
}
