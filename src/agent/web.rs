//! The agent's HTTP port, and who calls it. Every route finds the [`Host`] in `web::Data`.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::error::ErrorForbidden;
use actix_web::middleware::from_fn;
use actix_web::{HttpRequest, web};

use super::host::Host;
use crate::config::web::is_loopback;
use crate::http::WebPort;
use crate::http::guard::{self, Guard};
use crate::security::accounts::{Accounts, ROOT, Refusal, Standing};

fn routes(config: &mut web::ServiceConfig) {
    config.route("/healthz", web::get().to(async || "ok\n"));
    super::logs::routes(config);
}

pub fn start(host: Arc<Host>, listener: TcpListener) -> io::Result<Server> {
    let settings = &host.settings.web;
    let port = WebPort::on(vec![(listener, settings.is_https_only())], settings)?;
    let accounts = web::Data::new(Accounts::new(settings)?);
    let allowed = settings.allowed_hosts.iter().map(String::as_str);
    let names = [&*host.node.host, &*host.bind_host].into_iter().chain(allowed);
    let guard = web::Data::new(Guard::new(names, !is_loopback(&host.bind_host)));
    let host = web::Data::from(host);
    port.serve(1, move |config| {
        config.app_data(host.clone()).app_data(accounts.clone()).app_data(guard.clone());
        config.service(web::scope("").wrap(from_fn(guard::screen)).configure(routes));
    })
}

/// The user whose right to read logs counts, for a request that holds no pass and gives the name `named`.
pub async fn reader(host: &Host, request: &HttpRequest, named: Option<&str>) -> actix_web::Result<String> {
    let accounts: &web::Data<Accounts> = request.app_data().expect("the port was started with them");
    let account = accounts.of(guard::peer_of(request)).await;
    let sender = match accounts.trusts_names || host.settings.web.is_open(is_loopback(&host.bind_host)) {
        true => account.acts_as(named.filter(|name| !name.is_empty()), accounts.trusts_names),
        false => account.anonymous(),
    };
    let refusal = match sender.standing {
        Standing::Unknown => Refusal::UnknownAccount,
        // The containers of an agent that is not root run as the agent.
        Standing::OtherAccount if accounts.own != ROOT => Refusal::Private(accounts.own_name.clone()),
        _ => return Ok(sender.user.as_deref().unwrap_or(&host.settings.log_access.static_user).to_owned()),
    };
    Err(ErrorForbidden(format!("{refusal}\n")))
}
