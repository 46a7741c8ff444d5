//! The proofs that people's operations take.

use heddle_actors::cluster::{Access, AppRecord, CallResult, ErrorKind};
use heddle_policy::Name;
use heddle_policy::acl::{Acl, Identity};
use heddle_policy::spec::Right;
use heddle_policy::view::SchedulerView;
use heddle_security::accounts::Sender;
use heddle_security::tokens::Holder;

use crate::caller::{Caller, Credential, identify};
use crate::error::{Error, Unauthenticated};
use crate::service::Service;

/// A proof that a caller may do one class of things.
pub trait Authorization: Sized {
    fn grant(service: &Service, caller: &Caller) -> impl Future<Output = Result<Self, Error>>;
}

/// May read lists and summaries, which no account is refused.
#[derive(Clone, Debug)]
pub struct Viewer {
    who: Identity,
    /// Whether its account may see only summaries, whatever the ACLs say.
    is_kept_out: bool,
    /// For the tokens that it is given.
    pub(crate) full_name: Option<Name>,
}

/// May submit, and may read and change the applications whose ACLs allow it.
pub struct User {
    who: Identity,
    pub(crate) sender: Sender,
}

/// Is in `yarn.admin.acl`.
pub struct Admin {
    pub(crate) name: Name,
}

/// Where the web port takes tickets, the static user sees only summaries: the default ACLs would show it everything.
fn lacks_ticket(service: &Service, caller: &Caller) -> bool {
    service.security.spnego.is_some() && caller.sender.user.is_none()
}

impl Authorization for Viewer {
    async fn grant(service: &Service, caller: &Caller) -> Result<Self, Error> {
        let is_kept_out =
            service.security.privacy.check(caller.sender.trust).is_err() || lacks_ticket(service, caller);
        Ok(Self {
            who: caller.identity(&service.security, &service.loaded()).await?,
            is_kept_out,
            full_name: caller.full_name(),
        })
    }
}

impl Authorization for User {
    async fn grant(service: &Service, caller: &Caller) -> Result<Self, Error> {
        let is_users = !matches!(
            caller.credential,
            Credential::Listed(Holder::Nodes { .. }) | Credential::Attempt(_) | Credential::Spent
        );
        if caller.is_http_write && !is_users {
            return Err(ErrorKind::Denied.because("This call takes a user's token.").into());
        }
        if lacks_ticket(service, caller) {
            return Err(Unauthenticated::NeedsTicket.into());
        }
        service.security.privacy.check(caller.sender.trust)?;
        let who = caller.identity(&service.security, &service.loaded()).await?;
        Ok(Self { who, sender: caller.sender.clone() })
    }
}

impl Authorization for Admin {
    async fn grant(service: &Service, caller: &Caller) -> Result<Self, Error> {
        let user = User::grant(service, caller).await?;
        require_admin(&service.cluster.config().admin_acl, &user.who)?;
        Ok(Self { name: user.who.user })
    }
}

/// `yarn.admin.acl` holds whatever `yarn.acl.enable` says.
pub(crate) fn require_admin(admin_acl: &Acl, who: &Identity) -> CallResult<()> {
    if admin_acl.allows(who) {
        return Ok(());
    }
    Err(ErrorKind::Denied.because(format!("User {} is not an administrator (yarn.admin.acl).", who.user)))
}

impl Viewer {
    pub fn who(&self) -> &Identity {
        &self.who
    }

    pub fn may_view(&self, app: &AppRecord, view: &SchedulerView) -> bool {
        !self.is_kept_out && app.allows(&self.who, Access::View, view)
    }
}

impl User {
    pub fn who(&self) -> &Identity {
        &self.who
    }
}

impl Service {
    /// As in Hadoop, anyone may ask.
    pub async fn groups_of(&self, _: &Viewer, user: &str) -> Vec<Name> {
        self.security.identify(user, &self.loaded()).await.groups
    }

    pub fn forget_groups(&self, _: &Admin) {
        self.security.groups.forget();
    }

    /// Tells an administrator of a queue whether its ACLs grant a right to someone else.
    pub async fn queue_grants(
        &self,
        user: &User,
        queue: &str,
        other: &str,
        right: Right,
    ) -> Result<bool, Error> {
        let view = self.cluster.view();
        let queue =
            view.queue_called(queue).ok_or_else(|| Error::NotFound(format!("Unknown queue: {queue}")))?;
        if !view.grants(queue, &user.who, Right::Administer) {
            let why = format!("User {} is not an administrator of {}", user.who.user, queue.path);
            return Err(ErrorKind::Denied.because(why).into());
        }
        Ok(view.grants(queue, &identify(other, &self.security, &self.loaded()).await?, right))
    }
}
