//! The addresses of pages about an application.

use std::fmt::Display;

use actix_web::HttpResponse;
use actix_web::http::header::LOCATION;
use heddle_actors::cluster::{AppRecord, AppState};
use heddle_policy::container::Container;
use heddle_service::Addresses;

use crate::call::Reply;

pub fn redirect(to: &str) -> Reply {
    Ok(HttpResponse::Found().insert_header((LOCATION, to)).finish())
}

pub fn app_page(app: impl Display) -> String {
    format!("/cluster/app/{app}")
}

pub fn app_logs(app: impl Display) -> String {
    format!("{}/logs", app_page(app))
}

/// There is none until the AM has registered.
pub fn tracking_url(addresses: &Addresses, app: &AppRecord) -> Option<String> {
    (app.state != AppState::Accepted).then(|| heddle_service::links::tracking_url(addresses, app.attempt()))
}

pub fn node_web_address(container: &Container) -> String {
    format!("{}:{}", container.node.id.host, container.node.http_port)
}
