//! Failures: those that travel as Java exceptions, and bytes that make no sense.

use std::borrow::Cow;

use crate::messages::RpcErrorCode;

/// Java class names. The class decides whether a client retries, fails over or gives up.
pub mod exceptions {
    pub const ACCESS_CONTROL: &str = "org.apache.hadoop.security.AccessControlException";
    pub const AUTHORIZATION: &str = "org.apache.hadoop.security.authorize.AuthorizationException";
    pub const HEALTH_CHECK_FAILED: &str = "org.apache.hadoop.ha.HealthCheckFailedException";
    pub const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
    pub const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
    pub const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
    pub const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";
    pub const RPC_SERVER: &str = "org.apache.hadoop.ipc.RpcServerException";
    pub const SERVICE_FAILED: &str = "org.apache.hadoop.ha.ServiceFailedException";
    pub const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
    pub const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";

    pub const YARN: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
    pub const APPLICATION_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";
    pub const ATTEMPT_NOT_FOUND: &str =
        "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
    pub const CONTAINER_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException";
    pub const FEATURE_NOT_ENABLED: &str = "org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException";
    pub const INVALID_BLACKLIST: &str =
        "org.apache.hadoop.yarn.exceptions.InvalidResourceBlacklistRequestException";
    pub const INVALID_LABEL_REQUEST: &str =
        "org.apache.hadoop.yarn.exceptions.InvalidLabelResourceRequestException";
    pub const INVALID_MASTER_REQUEST: &str =
        "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException";
    pub const INVALID_RELEASE: &str = "org.apache.hadoop.yarn.exceptions.InvalidContainerReleaseException";
    pub const INVALID_RESOURCE_REQUEST: &str =
        "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException";
    pub const MASTER_NOT_REGISTERED: &str =
        "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";
    pub const NODE_NOT_READY: &str = "org.apache.hadoop.yarn.exceptions.NMNotYetReadyException";
}

/// An exception on its way from a server to a client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class}: {message}")]
pub struct RemoteError {
    pub class: Cow<'static, str>,
    pub message: String,
    pub code: RpcErrorCode,
}

impl RemoteError {
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self { class: class.into(), message: message.into(), code: RpcErrorCode::Application }
    }

    /// A plain `YarnException`, which no client retries.
    pub fn yarn(message: impl Into<String>) -> Self {
        Self::new(exceptions::YARN, message)
    }

    pub fn with_code(self, code: RpcErrorCode) -> Self {
        Self { code, ..self }
    }

    /// Whether the connection ends with this error.
    pub fn is_fatal(&self) -> bool {
        self.code as i32 >= RpcErrorCode::FatalUnknown as i32
    }
}

/// Bytes that break the format they claim to follow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub Cow<'static, str>);

impl Malformed {
    pub(crate) fn new(what: impl Into<Cow<'static, str>>) -> Self {
        Self(what.into())
    }
}

impl From<prost::DecodeError> for Malformed {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(error.to_string())
    }
}
