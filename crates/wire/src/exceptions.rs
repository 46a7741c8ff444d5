//! Java class names. The class decides whether a client retries, fails over or gives up.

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
pub const ATTEMPT_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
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
