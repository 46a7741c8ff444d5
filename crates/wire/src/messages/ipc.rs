//! The headers and handshake messages of IPC version 9.

enumerations! {
    enum RpcKind { Builtin = 0, Writable = 1, ProtocolBuffer = 2 }
    enum Operation { FinalPacket = 0, ContinuationPacket = 1, CloseConnection = 2 }
    enum RpcStatus { Success = 0, Error = 1, Fatal = 2 }
    enum RpcErrorCode {
        Application = 1, NoSuchMethod = 2, NoSuchProtocol = 3, RpcServer = 4, SerializingResponse = 5,
        RpcVersionMismatch = 6, FatalUnknown = 10, FatalUnsupportedSerialization = 11,
        FatalInvalidRpcHeader = 12, FatalDeserializingRequest = 13, FatalVersionMismatch = 14,
        FatalUnauthorized = 15,
    }
    enum SaslState { Success = 0, Negotiate = 1, Initiate = 2, Challenge = 3, Response = 4, Wrap = 5 }
}

messages! {
    struct RpcRequestHeader {
        1 rpc_kind: Option<enum RpcKind>,
        2 rpc_op: Option<enum Operation>,
        3 call_id: zigzag i32,
        4 client_id: Bytes,
        5 retry_count: zigzag i32 = "-1",
    }
    struct RpcResponseHeader {
        1 call_id: u32,
        2 status: enum RpcStatus,
        3 server_ipc_version_num: u32,
        4 exception_class_name: Option<String>,
        5 error_msg: Option<String>,
        6 error_detail: Option<enum RpcErrorCode>,
        7 client_id: Bytes,
        8 retry_count: zigzag i32 = "-1",
    }
    struct RequestHeader {
        1 method_name: String,
        2 declaring_class_protocol_name: String,
        3 client_protocol_version: u64,
    }
    struct IpcConnectionContext { 2 user_info: Option<UserInformation>, 3 protocol: String }
    struct UserInformation { 1 effective_user: Option<String>, 2 real_user: Option<String> }
    struct RpcSasl { 2 state: enum SaslState, 3 token: Option<Bytes>, 4 auths: Vec<SaslAuth> }
    struct SaslAuth {
        1 method: String,
        2 mechanism: String,
        3 protocol: String,
        4 server_id: String,
        5 challenge: Option<Bytes>,
    }
}
