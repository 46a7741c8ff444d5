//! What every view has around it, and the links between views.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use heddle_api::links::escaped;
use heddle_service::Service;
use maud::{DOCTYPE, Markup, html};

use super::session;
use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::figures::VERSION;
use crate::query::Query;
use crate::reader::Reader;

/// Nothing is loaded from elsewhere, and nothing inline runs, whatever a name holds.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";
const USER: &str = "user.name";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Overview,
    Queues,
    Apps,
    Nodes,
    Usage,
    Waste,
}

/// Where the reader is. A view's whole state is in its address, so it can be shared and reloaded.
#[derive(Clone)]
pub struct Place {
    path: String,
    pub query: Query,
    reader: Reader,
}

impl Place {
    fn of(request: &HttpRequest, reader: Reader) -> Self {
        Self {
            path: request.path().to_owned(),
            query: Query::parse(request.query_string().as_bytes()),
            reader,
        }
    }

    /// A link to another view, for the same user.
    pub fn to(&self, path: &str, pairs: &[(&str, &str)]) -> String {
        address(path, pairs.iter().copied().chain(self.query.one(USER).map(|user| (USER, user))))
    }

    /// This view, without the `dropped` parameters and with the `added` ones.
    pub fn changed(&self, dropped: &[&str], added: &[(&str, &str)]) -> String {
        let kept = self
            .query
            .0
            .iter()
            .map(|(key, value)| (&**key, &**value))
            .filter(|(key, _)| !dropped.contains(key));
        address(&self.path, kept.chain(added.iter().copied()))
    }

    /// A box that narrows this view, keeping its other parameters.
    pub fn search(&self, hint: &str) -> Markup {
        html! {
            form role="search" action=(self.path) {
                @for (key, value) in self.query.0.iter().filter(|(key, _)| !["search", "offset", "flip"].contains(&&**key)) {
                    input type="hidden" name=(key) value=(value);
                }
                input #search type="search" name="search" value=(self.query.one("search").unwrap_or("")) placeholder=(hint) aria-label=(hint) autocomplete="off";
            }
        }
    }
}

fn address<'a>(path: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{}={}", escaped(key), escaped(value)));
    match pairs.collect::<Vec<_>>().join("&") {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

fn document(place: &Place, tab: Option<Tab>, title: &str, content: Markup) -> Markup {
    let tabs = [
        (Tab::Overview, "/cluster", "Overview"),
        (Tab::Queues, "/cluster/scheduler", "Queues"),
        (Tab::Apps, "/cluster/apps", "Applications"),
        (Tab::Nodes, "/cluster/nodes", "Nodes"),
        (Tab::Usage, "/cluster/usage", "Usage"),
        (Tab::Waste, "/cluster/waste", "Waste"),
    ];
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Heddle" }
                link rel="icon" href="/static/heddle.svg";
                link rel="stylesheet" href="/static/heddle.css";
                script src="/static/heddle.js" defer {}
            }
            body {
                a.skip href="#main" { "Skip to content" }
                header {
                    span.brand { img src="/static/heddle.svg" alt="" width="24" height="24"; "Heddle" }
                    nav aria-label="Views" {
                        @for (own, path, name) in tabs {
                            a href=(place.to(path, &[])) aria-current=[(tab == Some(own)).then_some("page")] { (name) }
                        }
                    }
                    span #status role="status" {}
                    (place.reader.badge())
                    button #pause type="button" hidden { "Pause" }
                    button #theme type="button" hidden { "Dark" }
                }
                main #main tabindex="-1" { (content) }
                footer {
                    span { "Heddle " (VERSION) }
                    a href="/metrics" { "Metrics" }
                    a href="/heddle/v1/openapi.json" { "OpenAPI" }
                }
            }
        }
    }
}

fn respond(status: StatusCode, page: Markup) -> HttpResponse {
    let mut response = HttpResponse::build(status);
    response
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY));
    response.body(page.into_string())
}

pub fn refuse(request: &HttpRequest, fault: &Fault) -> HttpResponse {
    let title = fault.status.canonical_reason().unwrap_or("Refused");
    let place = Place::of(request, request.extensions().get().cloned().unwrap_or_default());
    let content = html! {
        h1 { (title) }
        p.notice.bad { (fault.message) }
        @if fault.status == StatusCode::UNAUTHORIZED && place.reader.can_sign_in() { (session::card()) }
    };
    respond(fault.status, document(&place, None, title, content))
}

impl Call {
    pub(super) fn place(&self) -> Place {
        Place::of(&self.request, Reader::of(self))
    }

    pub(super) async fn page(
        &self,
        tab: Tab,
        title: String,
        draw: impl FnOnce(&Service, &Place) -> Markup + Send + 'static,
    ) -> Reply {
        let place = self.place();
        let page =
            self.service.render(move |service| document(&place, Some(tab), &title, draw(service, &place)));
        Ok(respond(StatusCode::OK, page.await?))
    }
}
