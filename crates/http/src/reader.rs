//! Who a page is shown to.

use heddle_web::login::cookies;

use crate::call::Call;
use crate::claim::SESSION_COOKIE;

#[derive(Clone, Default)]
pub struct Reader {
    pub user: Option<String>,
    pub has_tokens: bool,
    pub has_session: bool,
}

impl Reader {
    pub fn of(call: &Call) -> Self {
        Self {
            user: call.caller.user().map(String::from),
            has_tokens: call.service.security.has_tokens(),
            has_session: cookies(&call.request, SESSION_COOKIE).next().is_some(),
        }
    }
}
