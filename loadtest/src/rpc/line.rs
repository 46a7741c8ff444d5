//! Connections whose errors name the call.

use std::rc::Rc;

use heddle_wire::Method;
use heddle_wire::client::{self, SharedClient};

use crate::Error;

fn fault<M: Method>(address: &str, cause: impl ToString) -> Error {
    Error::call(format!("{} at {address}", M::NAME), cause)
}

pub struct Line(pub client::Line);

impl Line {
    pub async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Error> {
        let outcome = self.0.call::<M>(request).await;
        outcome.map_err(|cause| self.fault::<M>(cause))
    }

    /// `None` if the server threw `class`, as it may after a restart that the test is to outlast.
    pub async fn call_unless<M: Method>(
        &mut self,
        request: &M::Request,
        class: &str,
    ) -> Result<Option<M::Response>, Error> {
        match self.0.call::<M>(request).await {
            Err(error) if error.class() == Some(class) && self.outlasts_restarts() => Ok(None),
            outcome => outcome.map(Some).map_err(|cause| self.fault::<M>(cause)),
        }
    }

    fn outlasts_restarts(&self) -> bool {
        !self.0.retry.patience.is_zero()
    }

    pub fn fault<M: Method>(&self, cause: impl ToString) -> Error {
        fault::<M>(self.0.address(), cause)
    }
}

pub struct SharedLine {
    address: String,
    client: SharedClient,
}

impl SharedLine {
    pub fn open(address: String, client: SharedClient) -> Rc<Self> {
        let line = Rc::new(Self { address, client });
        let served = line.clone();
        tokio::task::spawn_local(async move { served.client.serve(&served.address).await });
        line
    }
}

pub enum NodeLine {
    Own(Box<Line>),
    Shared(Rc<SharedLine>),
}

impl NodeLine {
    pub async fn call<M: Method>(&mut self, request: &M::Request) -> Result<M::Response, Error> {
        match self {
            Self::Own(line) => line.call::<M>(request).await,
            Self::Shared(line) => {
                line.client.call::<M>(request).await.map_err(|cause| fault::<M>(&line.address, cause))
            }
        }
    }

    pub fn outlasts_restarts(&self) -> bool {
        matches!(self, Self::Own(line) if line.outlasts_restarts())
    }

    pub fn fault<M: Method>(&self, cause: impl ToString) -> Error {
        match self {
            Self::Own(line) => line.fault::<M>(cause),
            Self::Shared(line) => fault::<M>(&line.address, cause),
        }
    }
}
