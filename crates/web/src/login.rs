//! SPNEGO and the `hadoop.auth` cookie. It finds out who has logged in, and leaves it to the routes to insist.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_policy::Millis;
use heddle_security::cookie::{self, WebUser};
use heddle_security::spnego::Spnego;
use tokio::sync::Semaphore;

use crate::rejection::reject;

const NEGOTIATE: &str = "Negotiate";

type RefusalLog = Box<dyn Fn(&HttpRequest, &str) + Send + Sync>;

/// A port that takes tickets has it in `web::Data`.
pub struct WebLogin {
    pub spnego: Arc<Spnego>,
    /// Told why a ticket or a cookie was refused.
    pub note_refusal: RefusalLog,
}

pub fn user_of(request: &HttpRequest) -> Option<WebUser> {
    request.extensions().get().cloned()
}

/// The values of the request's cookies that have this name.
pub fn cookies<'a>(request: &'a HttpRequest, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = request.headers().get_all(header::COOKIE).filter_map(|line| line.to_str().ok());
    let pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.filter(move |&(own, _)| own == name).map(|(_, value)| value)
}

/// A `Set-Cookie` header's value, for a cookie that no script can read.
pub fn cookie(request: &HttpRequest, name: &str, value: &str, path: &str) -> String {
    let secure = if request.connection_info().scheme() == "https" { "; Secure" } else { "" };
    format!("{name}={value}; Path={path}; HttpOnly; SameSite=Lax{secure}")
}

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}

fn ticket(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) =
        request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case(NEGOTIATE).then_some(token.trim())
}

/// The headers that the reply gets.
type Headers = Vec<(header::HeaderName, String)>;

impl WebLogin {
    fn cookie(&self, request: &HttpRequest, value: &str) -> String {
        let domain = self.spnego.settings.cookie_domain.iter().map(|domain| format!("; Domain={domain}"));
        domain.fold(cookie(request, cookie::NAME, value, "/"), |cookie, domain| cookie + &domain)
    }

    async fn accept(&self, token: &str) -> Result<(WebUser, Vec<u8>), String> {
        static TURNS: Semaphore = Semaphore::const_new(4);
        let token = BASE64_STANDARD.decode(token).map_err(|_| "The ticket is not Base64.")?;
        let (spnego, turn) = (self.spnego.clone(), TURNS.acquire().await);
        let accepted = web::block(move || {
            let _turn = turn;
            spnego.accept(&token)
        });
        accepted.await.map_err(|cause| cause.to_string())?.map_err(|why| why.to_string())
    }

    /// A good cookie comes first, as in Hadoop, since Java sends its ticket again after a redirect. A bad one counts
    /// as none, since every Hadoop daemon on a host sets a cookie of this name.
    async fn identify(&self, request: &HttpRequest) -> Result<(Option<WebUser>, Headers), String> {
        let mut refusal = None;
        for cookie in cookies(request, cookie::NAME).filter(|cookie| !cookie.trim_matches('"').is_empty()) {
            match self.spnego.cookies.read(cookie, now()) {
                Ok(user) => return Ok((Some(user), Vec::new())),
                Err(why) => refusal = Some(why),
            }
        }
        let Some(token) = ticket(request) else {
            let cleared = refusal.map(|why| {
                (self.note_refusal)(request, &why.to_string());
                (header::SET_COOKIE, self.cookie(request, "") + "; Max-Age=0")
            });
            return Ok((None, Vec::from_iter(cleared)));
        };
        let (user, answer) = self.accept(token).await?;
        let cookie =
            self.spnego.cookies.issue(&user, now().saturating_add(self.spnego.settings.cookie_validity));
        let cookie = cookie.map(|value| (header::SET_COOKIE, self.cookie(request, &value)));
        let answer = (!answer.is_empty())
            .then(|| (header::WWW_AUTHENTICATE, format!("{NEGOTIATE} {}", BASE64_STANDARD.encode(answer))));
        Ok((Some(user), cookie.into_iter().chain(answer).collect()))
    }
}

pub(crate) async fn log_in(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let Some(login) = request.app_data::<web::Data<WebLogin>>().cloned() else {
        return next.call(request).await;
    };
    let (user, headers) = match login.identify(request.request()).await {
        Ok(found) => found,
        Err(why) => {
            (login.note_refusal)(request.request(), &why);
            return Ok(reject(request, (StatusCode::FORBIDDEN, why)));
        }
    };
    let is_known = user.is_some() || login.spnego.settings.spnego.is_none();
    if let Some(user) = user {
        request.extensions_mut().insert(user);
    }
    // Java's clients log in with this method.
    let mut response = match *request.method() {
        Method::OPTIONS if is_known => request.into_response(HttpResponse::Ok()),
        Method::OPTIONS => request.into_response(HttpResponse::Unauthorized()),
        _ => next.call(request).await?,
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(NEGOTIATE));
    }
    for (name, value) in headers {
        response.headers_mut().append(name, value.parse()?);
    }
    Ok(response)
}
