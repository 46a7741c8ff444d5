//! The agent's HTTP port, and who calls it. Every route finds the [`Host`] in `web::Data`.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::error::ErrorForbidden;
use actix_web::middleware::from_fn;
use actix_web::{HttpRequest, web};
use heddle_api::logs::LOG_PASS_HEADER;
use heddle_conf::web::is_loopback;
use heddle_policy::AppId;
use heddle_security::accounts::{Accounts, ROOT, Refusal, Trust};
use heddle_security::passes::read_log_pass;
use heddle_web::guard::Guard;
use heddle_web::{WebPort, guard};

use crate::host::Host;

fn routes(config: &mut web::ServiceConfig) {
    config.route("/healthz", web::get().to(async || "ok\n"));
    crate::logs::routes(config);
}

pub fn start(host: Arc<Host>, listener: TcpListener) -> io::Result<Server> {
    let settings = &host.settings.web;
    let port = WebPort::on(vec![(listener, settings.is_https_only())], settings)?;
    let accounts = web::Data::new(Accounts::new(settings.trusts_names(), &settings.node_accounts)?);
    let allowed = settings.allowed_hosts.iter().map(String::as_str);
    let names = [&*host.node.host, &*host.bind_host].into_iter().chain(allowed);
    let guard = web::Data::new(Guard::new(names, !is_loopback(&host.bind_host)));
    let host = web::Data::from(host);
    port.serve(1, heddle_web::reject_in_json, move |config| {
        config.app_data(host.clone()).app_data(accounts.clone()).app_data(guard.clone());
        config.service(web::scope("").wrap(from_fn(guard::screen)).configure(routes));
    })
}

/// Whether the request shows that its sender holds a node token of `app`.
pub fn has_pass(host: &Host, request: &HttpRequest, app: AppId) -> bool {
    let pass = request.headers().get(LOG_PASS_HEADER).and_then(|pass| pass.to_str().ok());
    let holder = pass.and_then(|pass| read_log_pass(pass, host.node_keys.lock().as_ref()?));
    holder
        .is_some_and(|(own, user)| own == app && host.apps.get(&app).is_none_or(|tenant| tenant.user == user))
}

/// The user whose right to read logs counts, for a request that holds no pass and gives the name `named`.
pub async fn reader(host: &Host, request: &HttpRequest, named: Option<&str>) -> actix_web::Result<String> {
    let accounts: &web::Data<Accounts> = request.app_data().expect("the port was started with them");
    let account = accounts.of(guard::peer_of(request)).await;
    let named = named.filter(|name| !name.is_empty()).or(host.settings.web.static_user.as_deref());
    let sender = match accounts.trusts_names || host.settings.web.is_open(is_loopback(&host.bind_host)) {
        true => account.acts_as(named, accounts.trusts_names),
        false => account.anonymous(),
    };
    let refusal = match sender.trust {
        Trust::Unknown => Refusal::UnknownAccount,
        // The containers of an agent that is not root run as the agent.
        Trust::OtherAccount if accounts.own != ROOT => Refusal::Private(accounts.own_name.clone()),
        _ => return Ok(sender.user.as_deref().unwrap_or(&host.settings.log_access.static_user).to_owned()),
    };
    Err(ErrorForbidden(format!("{refusal}\n")))
}
