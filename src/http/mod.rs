//! The web server. Every route finds the [`Service`] in `web::Data`.

mod api;
mod call;
mod caller;
mod fault;
mod figures;
pub(crate) mod guard;
mod jmx;
mod links;
mod logs;
pub(crate) mod metrics;
pub mod model;
mod own;
mod pages;
mod payload;
mod port;
mod proxy;
mod receipt;
pub(crate) mod rest;
mod select;
pub mod standby;
mod stream;

use std::io;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::guard::{Any, Get, Head};
use actix_web::middleware::from_fn;
use actix_web::web;
pub(crate) use links::escaped;
pub use port::{WebPort, listen};
pub(crate) use proxy::resolve;
pub(crate) use stream::{Whole, chunks};

use crate::service::Service;

/// The routes for operators and their tools.
fn console(config: &mut web::ServiceConfig) {
    config.service(own::ADMIN.under("/heddle/v1/admin"));
    config.service(own::READS.under("/heddle/v1").guard(Any(Get()).or(Head())));
    config.service(rest::ROUTES.under(rest::PREFIX));
    own::PROBES.mount(config);
    pages::ROUTES.mount(config);
    config.default_service(own::READS.otherwise());
}

pub fn start(service: Arc<Service>, port: &WebPort, workers: usize) -> io::Result<Server> {
    actix::spawn(metrics::sample(Arc::downgrade(&service)));
    let guard =
        web::Data::new(guard::Guard::of_server(&service.loaded(), &service.hostname, port.origins.clone()));
    let service = web::Data::from(service);
    port.serve(workers, move |config| {
        service.cluster.watch_this_thread();
        let all = web::scope("").wrap(from_fn(guard::screen)).configure(|config| api::ROUTES.mount(config));
        config.app_data(service.clone()).app_data(guard.clone()).service(all.configure(console));
    })
}
