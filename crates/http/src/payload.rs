//! Reads a request's body, within limits.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use actix_web::web::{Bytes, BytesMut, Payload};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::fault::Fault;

const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A body up to this size needs no permit, so large ones cannot crowd out heartbeats.
const OWN_BYTES: usize = 64 << 10;
/// Bytes of large bodies, over all connections.
static BODY_BYTES: Semaphore = Semaphore::const_new(256 << 20);

/// A body's part of the memory for large bodies, which goes back when this is dropped.
#[derive(Default)]
pub struct BodyPermit(Option<SemaphorePermit<'static>>);

impl BodyPermit {
    fn cover(&mut self, length: usize, budget: &'static Semaphore) -> Result<(), Fault> {
        if length > MAX_BYTES {
            let message = format!("A request body has at most {MAX_BYTES} bytes");
            return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        if let Some(needed @ 1..) = length.checked_sub(OWN_BYTES) {
            self.0 = None;
            let busy = |_| Fault::busy("Too many large request bodies are arriving at once.");
            self.0 = Some(budget.try_acquire_many(needed as u32).map_err(busy)?);
        }
        Ok(())
    }
}

pub async fn read(request: &HttpRequest, mut payload: Payload) -> Result<(Bytes, BodyPermit), Fault> {
    let (mut body, mut permit) = (BytesMut::new(), BodyPermit::default());
    let declared = request.headers().get(header::CONTENT_LENGTH);
    let declared = declared.and_then(|length| length.to_str().ok()?.parse().ok());
    // Only what has arrived keeps its permit, so a client cannot use up the budget by promising.
    BodyPermit::default().cover(declared.unwrap_or(0), &BODY_BYTES)?;
    let gather = async {
        while let Some(piece) = payload.next().await {
            let unreadable = |cause| Fault::bad_request(format!("The request body cannot be read: {cause}"));
            let piece = piece.map_err(unreadable)?;
            permit.cover(body.len() + piece.len(), &BODY_BYTES)?;
            body.extend_from_slice(&piece);
        }
        Ok::<_, Fault>(())
    };
    let late = |_| Fault::new(StatusCode::REQUEST_TIMEOUT, "The request body did not arrive in time");
    tokio::time::timeout(TIMEOUT, gather).await.map_err(late)??;
    Ok((body.freeze(), permit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
        static ONE_MIB: Semaphore = Semaphore::const_new(1 << 20);
        let status =
            |length| BodyPermit::default().cover(length, &ONE_MIB).err().map(|fault| fault.status.as_u16());
        let mut first = BodyPermit::default();
        first.cover(OWN_BYTES + (1 << 20), &ONE_MIB).unwrap();

        assert_eq!([OWN_BYTES, OWN_BYTES + 1, MAX_BYTES + 1].map(status), [None, Some(429), Some(413)]);
        drop(first);
        assert_eq!(status(OWN_BYTES + 1), None);
    }
}
