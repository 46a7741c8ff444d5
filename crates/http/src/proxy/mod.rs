//! `/proxy/APP/`: an application's own web page, fetched from its ApplicationMaster.
//!
//! A redirect to the AM would not do. Spark and MapReduce send every client but the proxy back here, and
//! write their links under this path.
//!
//! A browser is not shown the page at the console's origin, where its scripts would have the reader's
//! rights. The console checks the reader, and sends them to another origin with a pass for that one page.

mod fetch;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, HttpResponseBuilder};
use heddle_actors::cluster::{AppRecord, AppState};
use heddle_api::links::{escaped, proxy_base};
use heddle_web::guard::is_navigation;
use heddle_web::login::{cookie, cookies};
use heddle_web::origin::Origin;
use heddle_wire::peer::Peer;
use url::{Position, Url};

use crate::call::{Call, Reply};
use crate::fault::Fault;
use crate::links;

/// The name of the parameter that brings a pass, and of the cookie that keeps it.
const PASS: &str = "heddle-pass";

const SENT_ON: [&str; 7] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "content-type",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];
const SENT_BACK: [&str; 6] =
    ["content-type", "content-encoding", "content-disposition", "etag", "last-modified", "refresh"];

/// AMs register their page with or without a scheme.
fn page_of(registered: &str) -> Option<Url> {
    let text =
        if registered.contains("://") { registered.to_owned() } else { format!("http://{registered}") };
    Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && registered != "N/A")
}

/// An AM that failed or was killed has taken its page with it.
pub fn page_of_app(app: &AppRecord) -> Option<Url> {
    page_of(app.tracking_url()?).filter(|_| matches!(app.state, AppState::Running | AppState::Finished))
}

fn joined<'a>(pairs: impl IntoIterator<Item = &'a str>) -> String {
    pairs.into_iter().filter(|pair| !pair.is_empty()).collect::<Vec<_>>().join("&")
}

/// `rest` is what follows the application's id, still encoded. It cannot lead to another host.
fn below(mut page: Url, rest: &str, query: &str) -> Url {
    if !rest.is_empty() {
        page.set_path(&format!("{}/{rest}", page.path().trim_end_matches('/')));
    }
    let query = joined([page.query().unwrap_or(""), query]);
    page.set_query(Some(&*query).filter(|query| !query.is_empty()));
    page
}

/// A redirect within the AM's site stays under the proxy.
fn relocated(location: &Url, page: &Url, base: &str) -> String {
    let path = &location[Position::BeforePath..];
    let under = |top| path.strip_prefix(top).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    match under(base).or_else(|| under(page.path().trim_end_matches('/'))) {
        Some(rest) if location.origin() == page.origin() => format!("{base}{rest}"),
        _ => location.to_string(),
    }
}

pub async fn pass(call: &Call) -> Reply {
    let (app, path) = (call.app().await?, call.request.uri().path());
    let path = path.strip_prefix("/proxy/redirect/").or_else(|| path.strip_prefix("/proxy/")).unwrap_or(path);
    let request = PageRequest {
        call,
        app: &app,
        origin: call.origins().of(&call.request),
        base: proxy_base(app.id),
        rest: path.split_once('/').map(|(_, rest)| rest),
        query: joined(
            call.request
                .query_string()
                .split('&')
                .filter(|pair| !matches!(pair.split('=').next(), Some(PASS | "delegation"))),
        ),
    };
    match request.origin {
        Origin::Console => request.at_console().await,
        Origin::Own(_) | Origin::Shared => request.with_pass().await,
    }
}

/// One request for a part of an application's page.
struct PageRequest<'a> {
    call: &'a Call,
    app: &'a AppRecord,
    origin: Origin,
    base: String,
    /// What follows `base` and a slash.
    rest: Option<&'a str>,
    /// Without any pass or token.
    query: String,
}

impl PageRequest<'_> {
    async fn at_console(&self) -> Reply {
        let Self { call, app, .. } = self;
        let user = call.user().await?;
        let viewable = call.service.viewable_app(&user, app.id).await?;
        // One that has a pass was sent on already, and a gateway has brought it back here.
        let is_sent_on = is_navigation(call.request.head()) && call.query.one(PASS).is_none();
        let is_fetched = page_of_app(app).is_some_and(|page| self.is_fetched(&page));
        match call.origins().for_app(app.id, &call.request).filter(|_| is_sent_on && is_fetched) {
            Some(origin) => {
                let pass = call.service.issue_page_pass(&user, &viewable, self.peer());
                self.redirect(&format!("{origin}{}", self.address(&format!("{PASS}={pass}"))))
            }
            None => self.show(&user.who().user).await,
        }
    }

    async fn with_pass(&self) -> Reply {
        let Self { call, app, base, .. } = self;
        if let Some(pass) = call.query.one(PASS)
            && self.holder(pass).await?.is_some()
        {
            let mut response = HttpResponse::Found();
            response
                .insert_header((header::LOCATION, self.address("")))
                .insert_header((header::SET_COOKIE, cookie(&call.request, PASS, pass, base)));
            return Ok(response.finish());
        }
        for pass in cookies(&call.request, PASS) {
            if let Some(user) = self.holder(pass).await? {
                return self.show(&user).await;
            }
        }
        match is_navigation(call.request.head()) {
            true => self.to_console(&self.address("")),
            false => Err(Fault::forbidden(format!("Open the page of {} again from the console.", app.id))),
        }
    }

    async fn show(&self, reader: &str) -> Reply {
        let Self { call, app, .. } = self;
        // A redirect would turn it into a GET, which would seem to succeed.
        if call.is_write() && !page_of_app(app).is_some_and(|page| self.is_fetched(&page)) {
            return Err(Fault::new(
                StatusCode::CONFLICT,
                format!("{} has no page that takes a PUT here.", app.id),
            ));
        }
        let Some(page) = page_of_app(app) else { return self.to_console(&links::app_page(app.id)) };
        let Some(rest) = self.rest else { return self.redirect(&self.address("")) };
        let target = below(page.clone(), rest, &self.query);
        if !self.is_fetched(&page) {
            return self.redirect(target.as_str());
        }

        let sent_on = |name| Some((name, call.request.headers().get(name)?.to_str().ok()?.to_owned()));
        let mut headers: Vec<_> = SENT_ON.into_iter().filter_map(sent_on).collect();
        headers.push(("cookie", format!("proxy-user={}", escaped(reader))));
        let fetched = fetch::send(app.id, &target, call.is_write().then(|| call.body.clone()), headers)
            .await
            .map_err(|cause| {
                let message = format!("The page of {} at {page} cannot be fetched: {cause}", app.id);
                Fault::new(StatusCode::BAD_GATEWAY, message)
            });
        let (head, body) = fetched?.into_parts();

        let text_of = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let status = StatusCode::from_u16(head.status.as_u16()).ok().filter(|it| !it.is_informational());
        let mut response = self.response(status.unwrap_or(StatusCode::BAD_GATEWAY));
        for (name, value) in SENT_BACK.iter().filter_map(|&name| Some((name, text_of(name)?))) {
            response.insert_header((name, value));
        }
        if let Some(location) = text_of("location").and_then(|location| target.join(location).ok()) {
            self.lead_to(&relocated(&location, &page, &self.base), &mut response);
        }
        Ok(match hyper::body::Body::size_hint(&body).exact() {
            Some(0) => response.finish(),
            Some(length) => response.no_chunking(length).streaming(fetch::pieces(body)),
            None => response.streaming(fetch::pieces(body)),
        })
    }

    /// A history server serves anyone, and a page under TLS is between its server and the reader.
    fn is_fetched(&self, page: &Url) -> bool {
        !self.app.state.is_final() && page.scheme() == "http"
    }

    async fn holder(&self, pass: &str) -> Result<Option<String>, Fault> {
        if ![Origin::Own(self.app.id), Origin::Shared].contains(&self.origin) {
            return Ok(None);
        }
        Ok(self.call.service.page_pass_holder(self.app, self.peer(), pass).await?)
    }

    fn peer(&self) -> Peer {
        self.call.request.conn_data().copied().unwrap_or(Peer::Unknown)
    }

    /// The path and query of this request, with one more parameter.
    fn address(&self, more: &str) -> String {
        let query = joined([&*self.query, more]);
        format!("{}/{}{}{query}", self.base, self.rest.unwrap_or(""), if query.is_empty() { "" } else { "?" })
    }

    fn to_console(&self, path: &str) -> Reply {
        let console = self.origin.way_to_console(&self.call.request, &self.call.service.addresses.web);
        self.redirect(&format!("{console}{path}"))
    }

    fn response(&self, status: StatusCode) -> HttpResponseBuilder {
        let mut response = HttpResponse::build(status);
        for header in self.origin.confinement(self.app.id, &self.call.request) {
            response.insert_header(header);
        }
        response
    }

    fn redirect(&self, to: &str) -> Reply {
        let mut response = self.response(StatusCode::FOUND);
        self.lead_to(to, &mut response);
        Ok(response.finish())
    }

    /// A script's request would follow `Location` out of the path that it is confined to. Only a window
    /// follows `Refresh`.
    fn lead_to(&self, location: &str, response: &mut HttpResponseBuilder) {
        if self.origin == Origin::Shared && !location.starts_with(&format!("{}/", self.base)) {
            response.status(StatusCode::OK).content_type("text/plain");
            response.insert_header((header::REFRESH, format!("0; url={location}")));
        } else {
            response.insert_header((header::LOCATION, location));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_on_the_host_that_the_am_registered() {
        let target = |registered, rest| below(page_of(registered).unwrap(), rest, "a=1").to_string();
        assert_eq!(target("am:4040", "jobs/"), "http://am:4040/jobs/?a=1");
        assert_eq!(target("http://am/ui/?b=2", "x"), "http://am/ui/x?b=2&a=1");
        assert_eq!(target("http://am", "/other@host/"), "http://am//other@host/?a=1");
        assert!(
            ["", "N/A", "file:///etc/passwd", "javascript://x"]
                .into_iter()
                .all(|text| page_of(text).is_none())
        );
    }

    #[test]
    fn a_redirect_is_kept_under_the_proxy_only_if_it_stays_within_the_ams_page() {
        let page = page_of("am/ui").unwrap();
        let moved = |to| relocated(&page.join(to).unwrap(), &page, "/proxy/a_1");
        assert_eq!(moved("/ui/jobs?x=1"), "/proxy/a_1/jobs?x=1");
        assert_eq!(moved("/proxy/a_1/jobs"), "/proxy/a_1/jobs");
        assert_eq!(moved("/ui2/"), "http://am/ui2/");
        assert_eq!(moved("//other/ui/"), "http://other/ui/");
    }
}
