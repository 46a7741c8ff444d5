//! The methods of each protocol, as types that tie a name to its request and reply.

use prost::Message;

use crate::schema::{HasSchema, MessageSchema};

/// The version of every protocol here.
pub const VERSION: u64 = 1;

pub trait Method {
    const PROTOCOL: &'static str;
    const NAME: &'static str;
    type Request: Message + Default + HasSchema;
    type Response: Message + Default + HasSchema;
}

/// One row of the table of methods.
#[derive(Debug)]
pub struct Signature {
    pub protocol: &'static str,
    pub name: &'static str,
    pub request: &'static MessageSchema,
    pub response: &'static MessageSchema,
}

macro_rules! protocols {
    ($(mod $module:ident = $protocol:literal { $($method:ident $name:literal $request:ident -> $response:ident;)* })*) => {
        $(pub mod $module {
            pub const PROTOCOL: &str = $protocol;
            $(
                pub struct $method;

                impl super::Method for $method {
                    const PROTOCOL: &'static str = PROTOCOL;
                    const NAME: &'static str = $name;
                    type Request = crate::messages::$request;
                    type Response = crate::messages::$response;
                }
            )*
        })*

        pub const SIGNATURES: &[Signature] = &[$($(Signature {
            protocol: $protocol,
            name: $name,
            request: &crate::messages::$request::SCHEMA,
            response: &crate::messages::$response::SCHEMA,
        },)*)*];
    };
}

protocols! {
    mod client = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB" {
        GetNewApplication "getNewApplication" Empty -> GetNewApplicationResponse;
        SubmitApplication "submitApplication" SubmitApplicationRequest -> Empty;
        ForceKillApplication "forceKillApplication" KillApplicationRequest -> KillApplicationResponse;
        FailApplicationAttempt "failApplicationAttempt" FailApplicationAttemptRequest -> Empty;
        MoveApplicationAcrossQueues "moveApplicationAcrossQueues" MoveApplicationAcrossQueuesRequest -> Empty;
        UpdateApplicationPriority "updateApplicationPriority"
            UpdateApplicationPriorityRequest -> UpdateApplicationPriorityResponse;
        UpdateApplicationTimeouts "updateApplicationTimeouts"
            UpdateApplicationTimeoutsRequest -> UpdateApplicationTimeoutsResponse;
        SignalToContainer "signalToContainer" SignalContainerRequest -> Empty;
        GetApplicationReport "getApplicationReport" GetApplicationReportRequest -> GetApplicationReportResponse;
        GetApplications "getApplications" GetApplicationsRequest -> GetApplicationsResponse;
        GetApplicationAttemptReport "getApplicationAttemptReport"
            GetApplicationAttemptReportRequest -> GetApplicationAttemptReportResponse;
        GetApplicationAttempts "getApplicationAttempts"
            GetApplicationAttemptsRequest -> GetApplicationAttemptsResponse;
        GetContainerReport "getContainerReport" GetContainerReportRequest -> GetContainerReportResponse;
        GetContainers "getContainers" GetContainersRequest -> GetContainersResponse;
        GetClusterMetrics "getClusterMetrics" Empty -> GetClusterMetricsResponse;
        GetClusterNodes "getClusterNodes" GetClusterNodesRequest -> GetClusterNodesResponse;
        GetQueueInfo "getQueueInfo" GetQueueInfoRequest -> GetQueueInfoResponse;
        GetQueueUserAcls "getQueueUserAcls" Empty -> GetQueueUserAclsInfoResponse;
        GetClusterNodeLabels "getClusterNodeLabels" Empty -> GetClusterNodeLabelsResponse;
        GetNodeToLabels "getNodeToLabels" Empty -> GetNodesToLabelsResponse;
        GetLabelsToNodes "getLabelsToNodes" GetLabelsToNodesRequest -> GetLabelsToNodesResponse;
        GetResourceTypeInfo "getResourceTypeInfo" Empty -> GetAllResourceTypeInfoResponse;
        GetClusterNodeAttributes "getClusterNodeAttributes" Empty -> Empty;
        GetAttributesToNodes "getAttributesToNodes" Empty -> Empty;
        GetNodesToAttributes "getNodesToAttributes" Empty -> Empty;
        GetDelegationToken "getDelegationToken" GetDelegationTokenRequest -> GetDelegationTokenResponse;
        RenewDelegationToken "renewDelegationToken" RenewDelegationTokenRequest -> RenewDelegationTokenResponse;
        CancelDelegationToken "cancelDelegationToken" CancelDelegationTokenRequest -> Empty;
    }

    mod master = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB" {
        RegisterApplicationMaster "registerApplicationMaster"
            RegisterApplicationMasterRequest -> RegisterApplicationMasterResponse;
        Allocate "allocate" AllocateRequest -> AllocateResponse;
        FinishApplicationMaster "finishApplicationMaster"
            FinishApplicationMasterRequest -> FinishApplicationMasterResponse;
    }

    mod tracker = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB" {
        RegisterNodeManager "registerNodeManager" RegisterNodeManagerRequest -> RegisterNodeManagerResponse;
        NodeHeartbeat "nodeHeartbeat" NodeHeartbeatRequest -> NodeHeartbeatResponse;
        UnRegisterNodeManager "unRegisterNodeManager" UnRegisterNodeManagerRequest -> Empty;
    }

    mod admin = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB" {
        RefreshQueues "refreshQueues" Empty -> Empty;
        RefreshNodes "refreshNodes" RefreshNodesRequest -> Empty;
        RefreshSuperUserGroupsConfiguration "refreshSuperUserGroupsConfiguration" Empty -> Empty;
        RefreshUserToGroupsMappings "refreshUserToGroupsMappings" Empty -> Empty;
        RefreshAdminAcls "refreshAdminAcls" Empty -> Empty;
        RefreshServiceAcls "refreshServiceAcls" Empty -> Empty;
        RefreshClusterMaxPriority "refreshClusterMaxPriority" Empty -> Empty;
        GetGroupsForUser "getGroupsForUser" GetGroupsForUserRequest -> GetGroupsForUserResponse;
        UpdateNodeResource "updateNodeResource" UpdateNodeResourceRequest -> Empty;
        AddToClusterNodeLabels "addToClusterNodeLabels" AddToClusterNodeLabelsRequest -> Empty;
        RemoveFromClusterNodeLabels "removeFromClusterNodeLabels" RemoveFromClusterNodeLabelsRequest -> Empty;
        ReplaceLabelsOnNodes "replaceLabelsOnNodes" ReplaceLabelsOnNodeRequest -> Empty;
        CheckForDecommissioningNodes "checkForDecommissioningNodes" Empty -> CheckForDecommissioningNodesResponse;
    }

    mod failover = "org.apache.hadoop.ha.HAServiceProtocol" {
        GetServiceStatus "getServiceStatus" Empty -> GetServiceStatusResponse;
        MonitorHealth "monitorHealth" Empty -> Empty;
        TransitionToActive "transitionToActive" TransitionToActiveRequest -> Empty;
        TransitionToStandby "transitionToStandby" TransitionToStandbyRequest -> Empty;
    }

    mod namenode = "org.apache.hadoop.hdfs.protocol.ClientProtocol" {
        GetDelegationToken "getDelegationToken" GetDelegationTokenRequest -> GetDelegationTokenResponse;
        RenewDelegationToken "renewDelegationToken" RenewDelegationTokenRequest -> RenewDelegationTokenResponse;
        CancelDelegationToken "cancelDelegationToken" CancelDelegationTokenRequest -> Empty;
    }

    mod containers = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB" {
        StartContainers "startContainers" StartContainersRequest -> StartContainersResponse;
        StopContainers "stopContainers" StopContainersRequest -> StopContainersResponse;
        GetContainerStatuses "getContainerStatuses" GetContainerStatusesRequest -> GetContainerStatusesResponse;
        UpdateContainer "updateContainer" ContainerUpdateRequest -> ContainerUpdateResponse;
        Localize "localize" ResourceLocalizationRequest -> Empty;
        GetLocalizationStatuses "getLocalizationStatuses"
            GetLocalizationStatusesRequest -> GetLocalizationStatusesResponse;
        SignalToContainer "signalToContainer" SignalContainerRequest -> Empty;
    }
}
