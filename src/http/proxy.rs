//! `/proxy/APP/`: an application's own web page, fetched from its ApplicationMaster.
//!
//! A redirect would not do. Spark and MapReduce send every client but the proxy back here, and
//! write their links under this path.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, web};
use heddle_actors::cluster::AppState;
use tokio::sync::Semaphore;
use url::{Position, Url};

use super::call::{Call, Reply};
use super::fault::Fault;
use super::links::{self, redirect};
use crate::listing::proxy_base;

const MAX_PAGE_BYTES: u64 = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
pub const VIA: &str = "1.1 heddle";
static FETCHES: Semaphore = Semaphore::const_new(8);

const SENT_ON: [&str; 6] =
    ["accept", "accept-encoding", "accept-language", "if-modified-since", "if-none-match", "user-agent"];
const SENT_BACK: [&str; 6] =
    ["content-type", "content-encoding", "content-disposition", "etag", "last-modified", "refresh"];

fn bad_gateway(message: String) -> Fault {
    Fault::new(StatusCode::BAD_GATEWAY, message)
}

/// AMs register their page with or without a scheme.
fn page_of(registered: &str) -> Option<Url> {
    let text =
        if registered.contains("://") { registered.to_owned() } else { format!("http://{registered}") };
    Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && registered != "N/A")
}

/// `rest` is what follows the application's id, still encoded. It cannot lead to another host.
fn below(mut page: Url, rest: &str, query: &str) -> Url {
    if !rest.is_empty() {
        page.set_path(&format!("{}/{rest}", page.path().trim_end_matches('/')));
    }
    let query = [page.query().unwrap_or(""), query]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("&");
    page.set_query(Some(&*query).filter(|query| !query.is_empty()));
    page
}

/// No AM lives at a link-local address, and a cloud machine's credentials do.
fn may_fetch(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !address.is_link_local() && !address.is_multicast(),
        IpAddr::V6(address) => !address.is_unicast_link_local() && !address.is_multicast(),
    }
}

pub async fn pass(call: &Call) -> Reply {
    let app = call.viewable_app().await?;
    let page = app.tracking_url().and_then(|registered| page_of(registered));
    let Some(page) = page.filter(|_| matches!(app.state, AppState::Running | AppState::Finished)) else {
        return redirect(&links::app_page(app.id));
    };
    let path = call.request.uri().path();
    let path = path.strip_prefix("/proxy/redirect/").or_else(|| path.strip_prefix("/proxy/")).unwrap_or(path);
    let Some((_, rest)) = path.split_once('/') else { return redirect(&format!("{}/", proxy_base(app.id))) };
    let target = below(page.clone(), rest, call.request.query_string());
    // A history server serves anyone, and a page under TLS is between its server and the reader.
    if app.state.is_final() || page.scheme() == "https" {
        return redirect(target.as_str());
    }

    let headers = SENT_ON
        .iter()
        .filter_map(|&name| Some((name, call.request.headers().get(name)?.to_str().ok()?.to_owned())));
    let mut headers: Vec<_> = headers.collect();
    headers.push(("cookie", format!("proxy-user={}", links::escaped(&call.caller().await?.user))));
    let turn = tokio::time::timeout(TIMEOUT, FETCHES.acquire()).await;
    let turn = turn.map_err(|_| Fault::unavailable("Too many pages of applications are being fetched."))?;
    let wanted = target.clone();
    let fetched = web::block(move || {
        let _turn = turn;
        fetch(&wanted, headers)
    });
    let fetched = fetched.await.map_err(|cause| cause.to_string()).and_then(|fetched| fetched);
    let fetched = fetched.map_err(|cause| {
        bad_gateway(format!("The page of {} at {page} cannot be fetched: {cause}", app.id))
    })?;

    let text_of = |name: &str| fetched.headers().get(name).and_then(|value| value.to_str().ok());
    let mut response = HttpResponse::build(
        StatusCode::from_u16(fetched.status().as_u16()).unwrap_or(StatusCode::BAD_GATEWAY),
    );
    for (name, value) in SENT_BACK.iter().filter_map(|&name| Some((name, text_of(name)?))) {
        response.insert_header((name, value));
    }
    let base = proxy_base(app.id);
    if let Some(location) = text_of("location").and_then(|location| target.join(location).ok()) {
        response.insert_header((header::LOCATION, relocated(&location, &page, &base)));
    }
    // The page shares the console's origin, so its scripts and forms are kept to its own path.
    let own = format!("{}{base}/", call.request.connection_info().host());
    response.insert_header((
        header::CONTENT_SECURITY_POLICY,
        format!("connect-src {own}; form-action {own}; frame-src {own}"),
    ));
    Ok(response.body(fetched.into_body()))
}

/// A redirect within the AM's site stays under the proxy.
fn relocated(location: &Url, page: &Url, base: &str) -> String {
    let path = &location[Position::BeforePath..];
    match path.strip_prefix(page.path().trim_end_matches('/')) {
        _ if location.origin() != page.origin() => location.to_string(),
        _ if path.starts_with(base) => path.to_owned(),
        Some(rest) => format!("{base}{rest}"),
        None => location.to_string(),
    }
}

/// The address to call for a name that an AM or a node has given. The one that is checked is the one called.
pub fn resolve(host: &str, port: u16) -> Result<SocketAddr, String> {
    let addresses =
        (host.trim_matches(['[', ']']), port).to_socket_addrs().map_err(|cause| cause.to_string())?;
    let allowed = addresses.filter(|address| may_fetch(address.ip()));
    Ok(allowed.min_by_key(SocketAddr::is_ipv6).ok_or("link-local and multicast addresses are refused")?)
}

fn fetch(target: &Url, headers: Vec<(&str, String)>) -> Result<ureq::http::Response<Vec<u8>>, String> {
    let address = resolve(target.host_str().unwrap_or(""), target.port_or_known_default().unwrap_or(80))?;
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT));
    let request = config
        .build()
        .new_agent()
        .get(format!("http://{address}{}", &target[Position::BeforePath..Position::AfterQuery]));
    let request =
        request.header("host", &target[Position::BeforeHost..Position::AfterPort]).header("via", VIA);
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let (head, mut body) = request.call().map_err(|cause| cause.to_string())?.into_parts();
    let body = body.with_config().limit(MAX_PAGE_BYTES).read_to_vec().map_err(|cause| cause.to_string())?;
    Ok(ureq::http::Response::from_parts(head, body))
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
    fn link_local_addresses_are_refused_in_either_spelling() {
        let allowed = |text: &str| may_fetch(text.parse().unwrap());
        assert!(["127.0.0.1", "10.1.2.3", "::1"].into_iter().all(allowed));
        assert!(!["169.254.0.1", "::ffff:169.254.0.1", "fe80::1"].into_iter().any(allowed));
    }
}
