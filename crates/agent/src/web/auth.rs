//! Who sent a request to the agent's HTTP port.

use std::collections::HashSet;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::{ErrorForbidden, ErrorUnauthorized};
use actix_web::middleware::Next;
use actix_web::{HttpRequest, web};
use heddle_api::logs::LOG_PASS_HEADER;
use heddle_conf::web::is_loopback;
use heddle_policy::AppId;
use heddle_policy::acl::{Acl, Identity};
use heddle_security::accounts::{Accounts, ROOT, Refusal, Trust};
use heddle_security::passes::read_log_pass;
use heddle_web::{guard, login};

use crate::context::{AppOwner, NmContext};
use crate::report::NodeReport;

const NEEDS_TICKET: &str = "This takes a Kerberos ticket.\n";

fn log_pass(context: &NmContext, request: &HttpRequest) -> Option<(AppId, String)> {
    read_log_pass(request.headers().get(LOG_PASS_HEADER)?.to_str().ok()?, context.node_keys.lock().as_ref()?)
}

/// Stands before every route, where `hadoop.http.authentication` lets in nobody who is unknown.
pub async fn require_login(
    context: web::Data<NmContext>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let (settings, path) = (&context.settings, request.path());
    let is_for_logs = path.starts_with("/ws/v1/node/containers/") && path.split('/').nth(6) == Some("logs");
    let gives_name =
        url::form_urlencoded::parse(request.query_string().as_bytes()).any(|(key, _)| key == "user.name");
    let is_known = match context.security.spnego {
        _ if !settings.security.http.needs_login(path) => true,
        _ if is_for_logs && log_pass(&context, request.request()).is_some() => true,
        Some(_) => login::user_of(request.request()).is_some(),
        None => {
            settings.web.is_open(is_loopback(&context.bind_host)) || gives_name && settings.web.trusts_names()
        }
    };
    let why =
        if context.security.spnego.is_some() { NEEDS_TICKET } else { "Anonymous requests are refused.\n" };
    if is_known { next.call(request).await } else { Ok(request.error_response(ErrorUnauthorized(why))) }
}

/// Whether the request shows that its sender holds a node token of `app`.
pub fn has_log_pass(context: &NmContext, request: &HttpRequest, app: AppId) -> bool {
    log_pass(context, request).is_some_and(|(own, user)| {
        own == app && context.apps.get(&app).is_none_or(|owner| owner.user == user)
    })
}

/// The user whose right to read logs counts, for a request that holds no pass and gives the name `named`.
pub async fn reader(
    context: &NmContext,
    request: &HttpRequest,
    named: Option<&str>,
) -> actix_web::Result<String> {
    if context.security.spnego.is_some() {
        return login::user_of(request).map(|it| it.user).ok_or_else(|| ErrorUnauthorized(NEEDS_TICKET));
    }
    let accounts: &web::Data<Accounts> = request.app_data().expect("the port was started with them");
    let account = accounts.of(guard::peer_of(request)).await;
    let named = named.filter(|name| !name.is_empty()).or(context.settings.web.static_user.as_deref());
    let sender = match accounts.trusts_names || context.settings.web.is_open(is_loopback(&context.bind_host))
    {
        true => account.acts_as(named, accounts.trusts_names),
        false => account.anonymous(),
    };
    let refusal = match sender.trust {
        Trust::Unknown => Refusal::UnknownAccount,
        // The containers of an agent that is not root run as the agent.
        Trust::OtherAccount if accounts.own != ROOT => Refusal::Private(accounts.own_name.clone()),
        _ => {
            return Ok(sender.user.as_deref().unwrap_or(&context.settings.log_access.static_user).to_owned());
        }
    };
    Err(ErrorForbidden(format!("{refusal}\n")))
}

/// Whether the ACLs let a user read what an application has written.
pub async fn may_view(context: &NmContext, user: &str, owner: &AppOwner) -> bool {
    let Some(admins) = context.settings.log_access.admins.as_ref().filter(|_| user != owner.user) else {
        return true;
    };
    let who = Identity { user: user.into(), groups: context.security.groups.of(user).await };
    admins.allows(&who) || owner.view_acl.as_ref().is_some_and(|acl| Acl::parse(acl).allows(&who))
}

/// Whether `reader` may view `app`. `None` is a caller who may read nothing.
pub async fn may_view_app(context: &NmContext, reader: Option<&str>, app: AppId) -> bool {
    match reader.zip(context.apps.get(&app).map(|owner| owner.clone())) {
        Some((user, owner)) => may_view(context, user, &owner).await,
        None => false,
    }
}

/// Drops from the report what lists are to hide from this reader.
pub async fn filter_lists(context: &NmContext, reader: Option<&str>, report: &mut NodeReport) {
    if context.settings.log_access.filters_lists {
        let mut visible = HashSet::new();
        for app in &report.apps {
            visible.extend(may_view_app(context, reader, app.id).await.then_some(app.id));
        }
        report.apps.retain(|app| visible.contains(&app.id));
        report.containers.retain(|container| visible.contains(&container.id.app()));
    }
}
