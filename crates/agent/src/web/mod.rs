//! The agent's HTTP port, and who calls it. Every route finds the [`NmContext`] in `web::Data`.

mod auth;
mod logs;
mod metrics;
mod node;
mod page;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::error::ErrorServiceUnavailable;
use actix_web::middleware::{DefaultHeaders, from_fn};
use actix_web::{HttpRequest, HttpResponse, web};
use heddle_conf::web::is_loopback;
use heddle_security::accounts::Accounts;
use heddle_web::guard::Guard;
use heddle_web::login::WebLogin;
use heddle_web::{WebPort, guard};

use crate::context::NmContext;
use crate::report::{NodeReport, Reporter};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn routes(config: &mut web::ServiceConfig) {
    config.route("/healthz", web::get().to(async || "ok\n"));
    config.route("/metrics", web::get().to(metrics::scrape)).route("/jmx", web::get().to(metrics::beans));
    config.service(web::resource(["/", "/node", "/node/node", "/node/allContainers"]).get(page::show));
    let scope =
        |path| web::scope(path).wrap(DefaultHeaders::new().add(("x-content-type-options", "nosniff")));
    let rest = scope("/ws/v1/node")
        // Hadoop's clients find out this way that they need not log in.
        .service(web::resource("/{any:.*}").guard(actix_web::guard::Options()).to(HttpResponse::Ok))
        .configure(logs::rest_routes)
        .configure(node::routes);
    config.service(rest).service(scope("/node/containerlogs").configure(logs::page_routes));
}

async fn report(reporter: &Reporter) -> actix_web::Result<NodeReport> {
    reporter.report().await.ok_or_else(|| ErrorServiceUnavailable("The agent is stopping.\n"))
}

pub fn start(context: Arc<NmContext>, reporter: Reporter, listener: TcpListener) -> io::Result<Server> {
    let settings = &context.settings.web;
    let port = WebPort::on(vec![(listener, settings.is_https_only())], settings)?;
    let accounts = web::Data::new(Accounts::new(settings.trusts_names(), &settings.node_accounts)?);
    let allowed = settings.allowed_hosts.iter().map(String::as_str);
    let names = [&*context.node_id.host, &*context.bind_host].into_iter().chain(allowed);
    let guard = web::Data::new(Guard::new(names, !is_loopback(&context.bind_host)));
    let (context, reporter) = (web::Data::from(context), web::Data::new(reporter));
    port.serve(1, heddle_web::reject_in_json, move |config| {
        config
            .app_data(context.clone())
            .app_data(accounts.clone())
            .app_data(guard.clone())
            .app_data(reporter.clone());
        if let Some(spnego) = context.security.spnego.clone() {
            let note_refusal = Box::new(|request: &HttpRequest, why: &str| tracing::warn!(from = ?request.peer_addr(), why, "refused a login"));
            config.app_data(web::Data::new(WebLogin { spnego, note_refusal }));
        }
        config.service(web::scope("").wrap(from_fn(auth::require_login)).wrap(from_fn(guard::screen)).configure(routes));
    })
}
