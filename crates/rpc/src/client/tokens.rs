//! The server's delegation tokens.

use std::sync::Arc;

use heddle_service::{Service, TokenManager};
use heddle_wire::messages as pb;

use crate::errors::{OrThrow, RpcResult};

pub async fn issue(
    service: &Arc<Service>,
    by: TokenManager,
    request: pb::GetDelegationTokenRequest,
) -> RpcResult<pb::GetDelegationTokenResponse> {
    let issued = service.issue_token(&by, &request.renewer).await.or_throw()?;
    Ok(pb::GetDelegationTokenResponse { token: Some(issued.token) })
}

pub async fn renew(
    service: &Arc<Service>,
    by: TokenManager,
    request: pb::RenewDelegationTokenRequest,
) -> RpcResult<pb::RenewDelegationTokenResponse> {
    Ok(pb::RenewDelegationTokenResponse {
        new_expiry_time: service.renew_token(&by, &request.token).await.or_throw()?,
    })
}

pub async fn cancel(
    service: &Arc<Service>,
    by: TokenManager,
    request: pb::CancelDelegationTokenRequest,
) -> RpcResult<pb::Empty> {
    service.cancel_token(&by, &request.token).await.or_throw().map(|()| pb::Empty {})
}
