//! The origins at which browsers are shown applications' own pages. None of them is the console's.

use actix_web::HttpRequest;
use actix_web::http::header::HOST;
use actix_web::http::uri::Authority;
use heddle_api::links::proxy_base;
use heddle_conf::Address;
use heddle_conf::web::scheme;
use heddle_policy::AppId;

/// Browsers send every name under it to loopback, without asking DNS.
const LOCALHOST: &str = "localhost";

/// Where a request has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Console,
    /// A host name that is this application's alone.
    Own(AppId),
    /// The proxy's port, which all applications share.
    Shared,
}

#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// Every name under it leads to this server.
    pub domain: Option<String>,
    /// The proxy's port, and whether it speaks TLS.
    pub port: Option<(u16, bool)>,
}

/// Whether the names under `localhost` lead where this one does.
pub fn is_localhost(host: &str) -> bool {
    [LOCALHOST, "127.0.0.1", "::1"]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(host.trim_matches(['[', ']'])))
}

fn host_header(request: &HttpRequest) -> &str {
    let written = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    written.or(request.uri().authority().map(Authority::as_str)).unwrap_or_default()
}

fn port_suffix(authority: &Authority) -> String {
    authority.port().map(|port| format!(":{port}")).unwrap_or_default()
}

impl Origins {
    pub fn of(&self, request: &HttpRequest) -> Origin {
        if self.port.is_some_and(|(port, _)| port == request.app_config().local_addr().port()) {
            return Origin::Shared;
        }
        self.app_of(host_header(request)).map_or(Origin::Console, Origin::Own)
    }

    fn app_of(&self, host: &str) -> Option<AppId> {
        let (label, rest) = host.strip_prefix("application-")?.split_once('.')?;
        let domain = rest.split(':').next()?;
        let is_ours = domain == LOCALHOST || self.domain.as_deref() == Some(domain);
        format!("application_{}", label.replace('-', "_")).parse().ok().filter(|_| is_ours)
    }

    /// Where to send a browser that has asked the console for the page of `app`, if it can reach such a place.
    pub fn for_app(&self, app: AppId, request: &HttpRequest) -> Option<String> {
        let seen = request.connection_info();
        let (console, label) = (seen.host().parse::<Authority>().ok()?, app.to_string().replace('_', "-"));
        let under = |domain| format!("{}://{label}.{domain}{}", seen.scheme(), port_suffix(&console));
        match (&self.domain, self.port) {
            _ if seen.scheme() == "http" && is_localhost(console.host()) => Some(under(LOCALHOST)),
            (Some(domain), _) => Some(under(domain)),
            // A gateway in front need not pass on a second port.
            (None, Some((port, tls))) if seen.host() == host_header(request) => {
                Some(format!("{}://{}:{port}", scheme(tls), console.host()))
            }
            (None, _) => None,
        }
    }
}

impl Origin {
    /// What to put before a path of the console's, in a reply from here.
    pub fn way_to_console(self, request: &HttpRequest, web: &Address) -> String {
        match (self, host_header(request).parse::<Authority>()) {
            (Self::Console, _) => String::new(),
            (Self::Own(_), Ok(here)) if here.host().ends_with(".localhost") => {
                format!("http://{LOCALHOST}{}", port_suffix(&here))
            }
            (Self::Shared, Ok(here)) => format!("{}://{}:{}", scheme(web.tls), here.host(), web.port),
            _ => web.url(),
        }
    }

    /// The headers that confine the page of `app` here.
    pub fn confinement(self, app: AppId, request: &HttpRequest) -> Vec<(&'static str, String)> {
        const POLICY: &str = "content-security-policy";
        match self {
            // Without `allow-same-origin`, a browser gives the page an origin that matches no other.
            Self::Console => vec![(POLICY, "sandbox allow-scripts allow-forms".to_owned())],
            Self::Own(_) => vec![(POLICY, "frame-ancestors 'self'".to_owned())],
            Self::Shared => {
                let own = format!("{}{}/", host_header(request), proxy_base(app));
                // A service worker could answer with a page that has no policy.
                let policy = format!("connect-src {own}; worker-src 'none'; frame-ancestors 'none'");
                // A script must hold no window with another application's page. Only TLS allows the gentler way.
                if request.app_config().secure() {
                    vec![(POLICY, policy), ("cross-origin-opener-policy", "noopener-allow-popups".to_owned())]
                } else {
                    let allowed = "allow-same-origin allow-scripts allow-forms allow-modals allow-downloads";
                    vec![(POLICY, format!("{policy}; sandbox {allowed}"))]
                }
            }
        }
    }
}
