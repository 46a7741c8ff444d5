//! The agent's HTTP port, and who calls it. Every route finds the [`NmContext`] in `web::Data`.

mod auth;
mod logs;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::middleware::from_fn;
use actix_web::web;
use heddle_conf::web::is_loopback;
use heddle_security::accounts::Accounts;
use heddle_web::guard::Guard;
use heddle_web::{WebPort, guard};

use crate::context::NmContext;

fn routes(config: &mut web::ServiceConfig) {
    config.route("/healthz", web::get().to(async || "ok\n"));
    logs::routes(config);
}

pub fn start(context: Arc<NmContext>, listener: TcpListener) -> io::Result<Server> {
    let settings = &context.settings.web;
    let port = WebPort::on(vec![(listener, settings.is_https_only())], settings)?;
    let accounts = web::Data::new(Accounts::new(settings.trusts_names(), &settings.node_accounts)?);
    let allowed = settings.allowed_hosts.iter().map(String::as_str);
    let names = [&*context.node_id.host, &*context.bind_host].into_iter().chain(allowed);
    let guard = web::Data::new(Guard::new(names, !is_loopback(&context.bind_host)));
    let context = web::Data::from(context);
    port.serve(1, heddle_web::reject_in_json, move |config| {
        config.app_data(context.clone()).app_data(accounts.clone()).app_data(guard.clone());
        config.service(web::scope("").wrap(from_fn(guard::screen)).configure(routes));
    })
}
