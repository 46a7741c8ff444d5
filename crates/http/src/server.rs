//! A leader's web server. Every route finds the [`Service`] in `web::Data`.

use std::io;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::guard::{Any, Get, Head};
use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::{HttpRequest, HttpResponse, web};
use heddle_service::Service;
use heddle_web::WebPort;
use heddle_web::guard::{self, Guard};

use crate::fault::Fault;
use crate::{claim, json_api, metrics, operator_api, pages, rest};

pub fn start(service: Arc<Service>, port: &WebPort, workers: usize) -> io::Result<Server> {
    actix::spawn(metrics::sample(Arc::downgrade(&service)));
    let guard = web::Data::new(Guard::of_server(&service.loaded(), &service.hostname, port.origins.clone()));
    let service = web::Data::from(service);
    port.serve(workers, reject, move |config| {
        service.cluster.watch_this_thread();
        claim::take_tickets(config, &service.security);
        let all = web::scope("").wrap(from_fn(guard::screen)).configure(routes);
        config.app_data(service.clone()).app_data(guard.clone()).service(all);
    })
}

fn routes(config: &mut web::ServiceConfig) {
    json_api::ROUTES.mount(config);
    config.service(operator_api::ADMIN.under("/heddle/v1/admin"));
    config.service(operator_api::READS.under("/heddle/v1").guard(Any(Get()).or(Head())));
    config.service(rest::ROUTES.under(rest::PREFIX));
    operator_api::PROBES.mount(config);
    pages::ROUTES.mount(config);
    config.default_service(operator_api::READS.otherwise());
}

pub(crate) fn reject(request: &HttpRequest, status: StatusCode, message: String) -> HttpResponse {
    refuse(request, &Fault::new(status, message))
}

/// Words a fault that arises before any route is chosen.
pub(crate) fn refuse(request: &HttpRequest, fault: &Fault) -> HttpResponse {
    if request.path().starts_with(rest::PREFIX) {
        rest::refuse(request, fault)
    } else {
        json_api::refuse(request, fault)
    }
}
