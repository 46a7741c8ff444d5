//! `GET /mapOutput`: who may ask, and for what.

use actix_web::error::{ErrorBadRequest, ErrorInternalServerError, ErrorUnauthorized};
use actix_web::http::{Method, header};
use actix_web::{HttpRequest, HttpResponse, Result, web};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use heddle_policy::AppId;
use heddle_web::chunks;

use super::State;

const PROTOCOL: [(&str, &str); 2] = [("name", "mapreduce"), ("version", "1.0.0")];
/// Reducers read `Retry-After` as milliseconds.
const RETRY_MILLIS: &str = "1000";

struct MapOutputRequest {
    app: AppId,
    reducer: u32,
    maps: Vec<String>,
    keep_alive: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum BadQuery {
    #[error("Give one job.")]
    NoJob,
    #[error("The job's id is not valid.")]
    BadJobId,
    #[error("Give one reducer's number.")]
    NoReducer,
    #[error("Give one or more of the job's task attempts as map.")]
    BadMaps,
}

impl MapOutputRequest {
    fn parse(query: &str) -> Result<Self, BadQuery> {
        let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let all = |name| pairs.iter().filter(move |(key, _)| key == name).map(|(_, value)| &**value);
        let only = |name| all(name).next().filter(|_| all(name).count() == 1);
        let job = only("job").and_then(|job| job.strip_prefix("job_")).ok_or(BadQuery::NoJob)?;
        let app = format!("application_{job}").parse().map_err(|_| BadQuery::BadJobId)?;
        let reducer = only("reduce").and_then(|number| number.parse().ok()).ok_or(BadQuery::NoReducer)?;
        let maps: Vec<_> = all("map").flat_map(|maps| maps.split(',')).map(str::to_owned).collect();
        // The name becomes part of a path.
        let is_attempt = |map: &String| {
            let rest =
                map.strip_prefix("attempt_").and_then(|rest| rest.strip_prefix(job)?.strip_prefix('_'));
            rest.is_some_and(|rest| {
                rest.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            })
        };
        if maps.is_empty() || !maps.iter().all(is_attempt) {
            return Err(BadQuery::BadMaps);
        }
        let keep_alive = only("keepAlive").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        Ok(Self { app, reducer, maps, keep_alive })
    }
}

pub async fn answer(state: web::Data<State>, request: HttpRequest) -> Result<HttpResponse> {
    if request.method() != Method::GET {
        return Ok(HttpResponse::MethodNotAllowed().insert_header((header::ALLOW, "GET")).finish());
    }
    let given = |name| request.headers().get(name).map_or(&[][..], |value| value.as_bytes());
    if PROTOCOL.iter().any(|&(name, value)| given(name) != value.as_bytes()) {
        return Err(ErrorBadRequest("This is version 1.0.0 of the mapreduce shuffle."));
    }
    let MapOutputRequest { app, reducer, maps, keep_alive } =
        MapOutputRequest::parse(request.query_string()).map_err(ErrorBadRequest)?;

    let signed = format!("{}{}?{}", state.port, request.uri().path(), request.query_string());
    let hash = BASE64_STANDARD.decode(given("UrlHash")).unwrap_or_default();
    let job =
        state.jobs.get(&app).map(|job| job.clone()).filter(|job| job.key.signed(signed.as_bytes(), &hash));
    let job = job.ok_or_else(|| ErrorUnauthorized("The job is unknown here, or UrlHash is wrong."))?;
    let Ok(permit) = state.replies.clone().try_acquire_owned() else {
        return Ok(HttpResponse::TooManyRequests()
            .insert_header((header::RETRY_AFTER, RETRY_MILLIS))
            .finish());
    };

    let mut response = HttpResponse::Ok();
    response.insert_header(("ReplyHash", BASE64_STANDARD.encode(job.key.sign(given("UrlHash")))));
    for header in PROTOCOL {
        response.insert_header(header);
    }
    match keep_alive || state.settings.keep_alive {
        true => response
            .insert_header(("Keep-Alive", format!("timeout={}", state.settings.keep_alive_for.as_secs()))),
        false => response.force_close(),
    };
    let body = web::block(move || job.outputs.for_reducer(reducer, &maps)).await?.map_err(|why| {
        tracing::warn!(%app, why = why.to_string(), "cannot serve a map's output");
        ErrorInternalServerError(why)
    })?;
    Ok(response.no_chunking(body.length).streaming(chunks(body).inspect(move |_| {
        let _held = &permit;
    })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_may_be_repeated_or_joined_and_must_be_the_jobs_own() {
        let maps = |rest: &str| {
            MapOutputRequest::parse(&format!("job=job_17_0002&reduce=0{rest}"))
                .map(|wanted| wanted.maps.len())
        };
        assert_eq!(
            maps("&map=attempt_17_0002_m_000001_0,attempt_17_0002_m_000002_1&map=attempt_17_0002_m_3_0"),
            Ok(3)
        );
        for bad in ["", "&map=", "&map=attempt_17_0003_m_000001_0", "&map=attempt_17_0002_/../x", "&reduce=1"]
        {
            assert!(maps(bad).is_err(), "{bad}");
        }
    }
}
