//! The site's key server, which opens the files of HDFS's encryption zones.

use std::convert::Infallible;
use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;

use bytes::Bytes;
use heddle_wire::delegation::KMS;
use heddle_wire::messages::Token;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpStream;
use url::Url;

use crate::token_endpoint::TokenEndpoint;
use crate::{Site, User};

pub(crate) const PROVIDER: &str = "hadoop.security.key.provider.path";
const MAX_REQUEST: usize = 64 << 10;

pub(crate) fn provider(site: &Site) -> Option<&str> {
    site.get(PROVIDER).or(site.get("dfs.encryption.key.provider.uri")).filter(|it| it.starts_with("kms://"))
}

/// From `kms://SCHEME@HOST;HOST:PORT/PATH`.
fn urls(provider: &str) -> Option<Vec<Url>> {
    let (scheme, rest) = provider.strip_prefix("kms://")?.split_once('@')?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (hosts, port) = authority.split_at(authority.rfind(':').unwrap_or(authority.len()));
    let url = |host: &str| {
        format!("{scheme}://{}{port}{}/v1/", host.trim(), path.trim_end_matches('/')).parse().ok()
    };
    hosts.split(';').map(url).collect()
}

pub(crate) struct Kms {
    /// What Hadoop 3 gives as a token's service.
    pub provider: String,
    urls: Vec<Url>,
    pub endpoint: TokenEndpoint,
}

impl Kms {
    pub fn of(site: &Site) -> io::Result<Option<Self>> {
        let Some(provider) = provider(site) else { return Ok(None) };
        let urls = urls(provider)
            .ok_or_else(|| io::Error::other(format!("{PROVIDER} is not kms://http@HOST:PORT/kms")))?;
        Ok(Some(Self {
            provider: provider.to_owned(),
            endpoint: TokenEndpoint::new(site, urls.clone())?,
            urls,
        }))
    }

    /// Older clients give an address as the service. It may wait for the resolver.
    pub fn has_issued(&self, token: &Token) -> bool {
        let is_at = |url: &Url| {
            let own = format!(
                "{}:{}",
                url.host_str().unwrap_or_default(),
                url.port_or_known_default().unwrap_or(0)
            );
            own == token.service
                || own.to_socket_addrs().is_ok_and(|mut all| all.any(|it| it.to_string() == token.service))
        };
        let is_among = |named: Vec<Url>| named.iter().any(|url| self.urls.contains(url));
        token.kind == KMS && urls(&token.service).map_or_else(|| self.urls.iter().any(is_at), is_among)
    }
}

async fn decrypt(
    request: Request<Incoming>,
    secret: &str,
    target: Arc<(Kms, User)>,
) -> io::Result<(StatusCode, Vec<u8>)> {
    let (head, body) = request.into_parts();
    let name = head.uri.query().and_then(|query| query.strip_prefix("eek_op=decrypt&user.name="));
    let is_own = name.is_some_and(|name| name.as_bytes().ct_eq(secret.as_bytes()).into());
    let path = head.uri.path().strip_prefix("/v1/").filter(|_| is_own).map(String::from);
    let path = path.ok_or_else(|| io::Error::other("This port is for Heddle's own use."))?;
    let body = Limited::new(body, MAX_REQUEST).collect().await.map_err(io::Error::other)?.to_bytes();
    let send = move || {
        let (kms, user) = &*target;
        let token = match user {
            User::Named { tokens, .. } => tokens.iter().find(|token| kms.has_issued(token)),
            User::Ticket { .. } => None,
        };
        kms.endpoint.send((user, token), (Method::POST, &path, &[("eek_op", "decrypt")]), &body)
    };
    tokio::task::spawn_blocking(send).await?
}

/// Serves one connection of the client library's.
pub(crate) async fn relay(socket: TcpStream, secret: Arc<str>, target: Arc<(Kms, User)>) {
    let answer = |request| async {
        let outcome = decrypt(request, &secret, target.clone()).await;
        let (status, body) =
            outcome.unwrap_or_else(|cause| (StatusCode::FORBIDDEN, cause.to_string().into()));
        let mut response = Response::new(Full::new(Bytes::from(body)));
        // The library would try to log in by itself.
        *response.status_mut() =
            if status == StatusCode::UNAUTHORIZED { StatusCode::FORBIDDEN } else { status };
        Ok::<_, Infallible>(response)
    };
    drop(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service_fn(answer))
            .await,
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_sent_only_to_the_key_server_that_it_names() {
        let kms =
            Kms::of(&Site::of(&[(PROVIDER, "kms://http@127.0.0.1;127.0.0.2:9600/kms")])).unwrap().unwrap();
        let token = |service: &str| Token { kind: KMS.into(), service: service.into(), ..Token::default() };
        for own in [&*kms.provider, "kms://http@127.0.0.2:9600/kms", "127.0.0.1:9600"] {
            assert!(kms.has_issued(&token(own)), "{own}");
        }
        for other in ["kms://http@127.0.0.3:9600/kms", "127.0.0.1:9601", ""] {
            assert!(!kms.has_issued(&token(other)), "{other}");
        }
    }
}
