//! One call in the hands of a service, and the ways to answer it.

use futures_util::future::LocalBoxFuture;
use prost::{DecodeError, Message};

use super::{Connection, ReplyTo, Request, Service, Session};
use crate::messages::RpcErrorCode;
use crate::peer::Peer;
use crate::schema::HasSchema;
use crate::{Method, RemoteError, exceptions, frame, protocols};

pub struct Call<'a> {
    session: &'a mut Session,
    request: Request<'a>,
    out: &'a mut Vec<u8>,
}

/// Proof that a call was dealt with.
#[must_use]
pub struct Answer(pub(super) Outcome);

pub(super) type Reply = (ReplyTo, Result<Vec<u8>, RemoteError>);
pub(super) type Destination = Box<dyn FnOnce(Connection)>;

pub(super) enum Outcome {
    Written,
    Later(LocalBoxFuture<'static, Reply>),
    Move(Destination),
}

impl<'a> Call<'a> {
    pub fn new(session: &'a mut Session, request: Request<'a>, out: &'a mut Vec<u8>) -> Self {
        Self { session, request, out }
    }

    /// Hands the call to `service`, if it is for that protocol and version.
    pub fn dispatch<S: Service>(self, service: &mut S) -> Answer {
        let target = &self.request.target;
        let (protocol, version) = (&target.declaring_class_protocol_name, target.client_protocol_version);
        let error = if !service.supports(protocol) {
            RemoteError::new(exceptions::NO_SUCH_PROTOCOL, format!("Unknown protocol: {protocol}"))
                .with_code(RpcErrorCode::NoSuchProtocol)
        } else if version != protocols::VERSION {
            let message = format!("Protocol {protocol} version mismatch. (client = {version}, server = 1)");
            RemoteError::new(exceptions::VERSION_MISMATCH, message)
                .with_code(RpcErrorCode::RpcVersionMismatch)
        } else {
            return service.call(self);
        };
        self.fail(error)
    }

    /// Who owned the calling socket when the connection was accepted.
    pub fn peer(&self) -> Peer {
        self.session.peer
    }

    pub fn protocol(&self) -> &str {
        &self.request.target.declaring_class_protocol_name
    }

    pub fn method(&self) -> &str {
        &self.request.target.method_name
    }

    pub fn decode<M: Method>(&self) -> Result<M::Request, RemoteError> {
        self.decode_with::<M, _>(M::Request::decode)
    }

    /// Reads the request in a way of the service's own, within the same limits.
    pub fn decode_with<M: Method, T>(
        &self,
        decode: impl FnOnce(&'a [u8]) -> Result<T, DecodeError>,
    ) -> Result<T, RemoteError> {
        let limit = self.session.limits.entries;
        if M::Request::SCHEMA.has_more_entries_than(limit, self.request.body) {
            return Err(RemoteError::yarn(format!(
                "The {} request holds over {limit} list entries",
                M::NAME
            )));
        }
        decode(self.request.body)
            .map_err(|error| RemoteError::yarn(format!("The {} request is damaged: {error}", M::NAME)))
    }

    /// Answers at once, straight into the connection's output.
    pub fn reply<M: Method>(self, result: Result<M::Response, RemoteError>) -> Answer {
        match result {
            Ok(reply) => {
                self.session
                    .put_reply(self.request.reply_to, self.out, |out| frame::put_message(out, &reply));
                Answer(Outcome::Written)
            }
            Err(error) => self.fail(error),
        }
    }

    /// Answers when `result` is ready. It runs to its end even if the client goes away.
    pub fn reply_later<M: Method>(
        self,
        result: impl Future<Output = Result<M::Response, RemoteError>> + 'static,
    ) -> Answer {
        let reply_to = self.request.reply_to;
        Answer(Outcome::Later(Box::pin(async move {
            (reply_to, result.await.map(|reply| reply.encode_length_delimited_to_vec()))
        })))
    }

    /// Decodes the request and answers at once.
    pub fn now<M: Method>(
        self,
        handle: impl FnOnce(M::Request) -> Result<M::Response, RemoteError>,
    ) -> Answer {
        let result = self.decode::<M>().and_then(handle);
        self.reply::<M>(result)
    }

    /// Decodes the request and answers when `handle` is done.
    pub fn later<M: Method + 'static>(
        self,
        handle: impl AsyncFnOnce(M::Request) -> Result<M::Response, RemoteError> + 'static,
    ) -> Answer {
        match self.decode::<M>() {
            Ok(request) => self.reply_later::<M>(async move { handle(request).await }),
            Err(error) => self.fail(error),
        }
    }

    pub fn fail(self, error: RemoteError) -> Answer {
        self.session.put_error(self.request.reply_to, &error, self.out);
        Answer(Outcome::Written)
    }

    pub fn unknown_method(self) -> Answer {
        let protocol = &self.request.target.declaring_class_protocol_name;
        let message = format!("Unknown method {} called on {protocol} protocol.", self.method());
        self.fail(RemoteError::new(exceptions::NO_SUCH_METHOD, message).with_code(RpcErrorCode::NoSuchMethod))
    }

    /// Gives the whole connection to `destination`, such as another thread, once earlier calls are answered.
    ///
    /// Whoever serves it there receives this call again, and is not asked to admit the caller.
    pub fn move_connection(self, destination: impl FnOnce(Connection) + 'static) -> Answer {
        Answer(Outcome::Move(Box::new(destination)))
    }
}
