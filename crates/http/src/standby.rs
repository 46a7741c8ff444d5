//! A standby's web port. It speaks for itself where monitors ask, and sends everyone else to the leader.

use std::io;
use std::sync::Arc;

use actix_web::dev::Server;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, web};
use heddle_actors::clock::Clock;
use heddle_actors::cluster::ErrorKind;
use heddle_service::{Addresses, ElectionReader, Security};
use heddle_web::WebPort;

use crate::query::Query;
use crate::server::{refuse, reject};
use crate::{claim, jmx, metrics, rest};

struct Standby {
    election: ElectionReader,
    addresses: Addresses,
    security: Arc<Security>,
    started: u64,
}

pub fn start(
    election: ElectionReader,
    addresses: Addresses,
    security: Arc<Security>,
    port: &WebPort,
) -> io::Result<Server> {
    let standby = web::Data::new(Standby { election, addresses, security, started: Clock::running().now() });
    port.serve(1, reject, move |config| {
        claim::take_tickets(config, &standby.security);
        config.app_data(standby.clone()).default_service(web::to(answer));
    })
}

async fn answer(standby: web::Data<Standby>, request: HttpRequest) -> HttpResponse {
    let Standby { election, addresses, security, started } = &**standby;
    let unavailable = |why: &str| refuse(&request, &ErrorKind::Standby.because(why).into());
    let path = Some(request.path().trim_end_matches('/')).filter(|_| request.method().is_safe());
    // The leader checks whoever is sent on to it.
    if matches!(path, Some(rest::PREFIX | "/ws/v1/cluster/info" | "/metrics" | "/jmx")) {
        let (query, token) = (Query::parse(request.query_string().as_bytes()), claim::token(&request));
        if let Err(why) =
            claim::claim(&request, &query, token.as_deref(), security).check_on_standby(security)
        {
            return refuse(&request, &why.into());
        }
    }
    match (path, election.leader()) {
        (Some(rest::PREFIX | "/ws/v1/cluster/info"), _) => {
            rest::Info { timestamp: *started, leads: false, has_store: true, election: Some(election) }
                .answer(&request)
        }
        (Some("/healthz"), _) => HttpResponse::Ok().content_type("text/plain; charset=utf-8").body("ok\n"),
        (Some("/readyz"), _) => unavailable("This server is a standby."),
        // Hadoop's standby answers with this status, and sends nobody on to the leader.
        (Some("/isActive"), _) => HttpResponse::MethodNotAllowed()
            .content_type("text/plain; charset=utf-8")
            .body("I am not Active!"),
        (Some("/metrics"), _) => metrics::of_standby(election),
        (Some("/jmx"), _) => jmx::of_standby(&request, addresses, *started),
        (_, Some(leader)) => {
            let there = format!(
                "{}{}",
                leader.web.url(),
                request.uri().path_and_query().map_or("/", |it| it.as_str())
            );
            let text = format!("This is standby RM. The redirect url is: {there}\n");
            HttpResponse::TemporaryRedirect()
                .insert_header((header::LOCATION, there))
                .content_type("text/plain")
                .body(text)
        }
        (_, None) => {
            let mut response = unavailable("This server is a standby, and no server leads at present.");
            for name in [header::RETRY_AFTER, header::REFRESH] {
                response.headers_mut().insert(name, HeaderValue::from_static("1"));
            }
            response
        }
    }
}
