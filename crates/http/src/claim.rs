//! What a request says of its sender, for a leader and for a standby.

use std::sync::Arc;

use actix_web::http::header;
use actix_web::{HttpRequest, web};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use heddle_service::{HttpClaim, Security};
use heddle_web::login::{WebLogin, cookies, user_of};

use crate::query::Query;

pub const SESSION_COOKIE: &str = "heddle-session";
const DELEGATION_HEADERS: [&str; 2] = ["x-hadoop-delegation-token", "hadoop-yarn-auth-delegation-token"];

/// A browser keeps a Basic password and sends it unasked, so that is good only for reading.
pub fn token(request: &HttpRequest) -> Option<String> {
    let value = request.headers().get(header::AUTHORIZATION)?;
    let (scheme, rest) = value.to_str().ok()?.trim().split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(rest.trim().to_owned());
    }
    let pair =
        Some(rest.trim()).filter(|_| scheme.eq_ignore_ascii_case("basic") && request.method().is_safe())?;
    let pair = String::from_utf8(BASE64.decode(pair).ok()?).ok()?;
    Some(pair.split_once(':')?.1.trim().to_owned())
}

pub fn claim<'a>(
    request: &'a HttpRequest,
    query: &'a Query,
    token: Option<&'a str>,
    security: &Security,
) -> HttpClaim<'a> {
    let in_header = DELEGATION_HEADERS.iter().find_map(|name| request.headers().get(*name));
    HttpClaim {
        token,
        session: cookies(request, SESSION_COOKIE).next(),
        user: query.one("user.name"),
        ticket: user_of(request),
        delegation_token: in_header
            .map(|value| value.to_str().unwrap_or_default())
            .or(query.one("delegation")),
        is_write: !request.method().is_safe(),
        needs_login: security.settings.http.needs_login(request.path()),
    }
}

pub fn note_refusal(security: &Security, request: &HttpRequest, why: &str) {
    security.note_refused_login(
        format!("{} {}", request.method(), request.path()),
        request.peer_addr().map(|it| it.ip()),
        why,
    );
}

/// Has the port check tickets and cookies, if it takes them.
pub fn take_tickets(config: &mut web::ServiceConfig, security: &Arc<Security>) {
    if let Some(spnego) = security.spnego.clone() {
        let security = security.clone();
        let note_refusal =
            Box::new(move |request: &HttpRequest, why: &str| note_refusal(&security, request, why));
        config.app_data(web::Data::new(WebLogin { spnego, note_refusal }));
    }
}
