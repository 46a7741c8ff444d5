//! Who is reading, and signing in and out with a token.

use actix_web::HttpResponse;
use actix_web::http::header::{LOCATION, SET_COOKIE};
use heddle_web::guard::is_from_another_origin;
use heddle_web::login::cookie;
use maud::{Markup, html};

use super::frame::Tab;
use crate::call::{Call, Reply};
use crate::claim::SESSION_COOKIE;
use crate::fault::Fault;
use crate::reader::Reader;

impl Reader {
    pub(super) fn can_sign_in(&self) -> bool {
        self.has_tokens && self.user.is_none()
    }

    pub(super) fn badge(&self) -> Markup {
        html! {
            span #reader {
                @if let Some(user) = &self.user {
                    span title="You are this user" { (user) }
                    @if self.has_session { a #sign-out.button href="/logout" { "Sign out" } }
                } @else if self.has_tokens {
                    a.button href="/login" { "Sign in" }
                } @else {
                    "Anonymous"
                }
            }
        }
    }
}

/// The script sends the token in a header. The field has no name, so that no form can put it in an address.
pub(super) fn card() -> Markup {
    html! {
        section.card {
            h2 { "Sign in" }
            form #sign-in.tools {
                input type="password" placeholder="Your token" aria-label="Your token" autocomplete="current-password" required;
                button { "Sign in" }
                em.bad role="alert" {}
            }
        }
    }
}

pub async fn form(call: &Call) -> Reply {
    if !call.service.security.has_tokens() {
        return Err(Fault::not_found("This server has no tokens to sign in with (heddle.http.tokens-file)."));
    }
    call.page(Tab::Overview, "Sign in".into(), |_, _| card()).await
}

/// The reply's body is the pass for changes, which the script keeps where only this origin can read it.
pub async fn sign_in(call: &Call) -> Reply {
    let session = call.service.sign_in(&call.caller, &call.token().unwrap_or_default())?;
    let mut response = HttpResponse::Ok();
    response.insert_header((SET_COOKIE, cookie(&call.request, SESSION_COOKIE, &session.read_pass, "/")));
    Ok(response.content_type("text/plain").body(session.write_pass))
}

pub async fn sign_out(call: &Call) -> Reply {
    if is_from_another_origin(call.request.head()) {
        return Err(Fault::bad_request("Sign out from the console's own page."));
    }
    let expired = cookie(&call.request, SESSION_COOKIE, "", "/") + "; Max-Age=0";
    Ok(HttpResponse::Found()
        .insert_header((LOCATION, "/cluster"))
        .insert_header((SET_COOKIE, expired))
        .finish())
}
