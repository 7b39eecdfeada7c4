package yarnpb

// The names under which Hadoop RPC knows each protocol. All are at version 1.
const (
	ApplicationClientProtocol   = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
	ApplicationMasterProtocol   = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	ContainerManagementProtocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
	ResourceTracker             = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB"
	AdminProtocol               = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB"
	HAServiceProtocol           = "org.apache.hadoop.ha.HAServiceProtocol"
	HDFSClientProtocol          = "org.apache.hadoop.hdfs.protocol.ClientProtocol"
)

// Method names an RPC method and carries its request and response types, so that the compiler checks handlers and calls.
type Method[Request, Response any] struct {
	Protocol string
	Name     string
}

// The methods of ApplicationClientProtocol.
var (
	GetNewApplication           = Method[GetNewApplicationRequest, GetNewApplicationResponse]{ApplicationClientProtocol, "getNewApplication"}
	GetApplicationReport        = Method[GetApplicationReportRequest, GetApplicationReportResponse]{ApplicationClientProtocol, "getApplicationReport"}
	SubmitApplication           = Method[SubmitApplicationRequest, SubmitApplicationResponse]{ApplicationClientProtocol, "submitApplication"}
	FailApplicationAttempt      = Method[FailApplicationAttemptRequest, FailApplicationAttemptResponse]{ApplicationClientProtocol, "failApplicationAttempt"}
	ForceKillApplication        = Method[KillApplicationRequest, KillApplicationResponse]{ApplicationClientProtocol, "forceKillApplication"}
	GetClusterMetrics           = Method[GetClusterMetricsRequest, GetClusterMetricsResponse]{ApplicationClientProtocol, "getClusterMetrics"}
	GetApplications             = Method[GetApplicationsRequest, GetApplicationsResponse]{ApplicationClientProtocol, "getApplications"}
	GetClusterNodes             = Method[GetClusterNodesRequest, GetClusterNodesResponse]{ApplicationClientProtocol, "getClusterNodes"}
	GetQueueInfo                = Method[GetQueueInfoRequest, GetQueueInfoResponse]{ApplicationClientProtocol, "getQueueInfo"}
	GetQueueUserAcls            = Method[GetQueueUserAclsInfoRequest, GetQueueUserAclsInfoResponse]{ApplicationClientProtocol, "getQueueUserAcls"}
	GetDelegationToken          = Method[GetDelegationTokenRequest, GetDelegationTokenResponse]{ApplicationClientProtocol, "getDelegationToken"}
	RenewDelegationToken        = Method[RenewDelegationTokenRequest, RenewDelegationTokenResponse]{ApplicationClientProtocol, "renewDelegationToken"}
	CancelDelegationToken       = Method[CancelDelegationTokenRequest, CancelDelegationTokenResponse]{ApplicationClientProtocol, "cancelDelegationToken"}
	MoveApplicationAcrossQueues = Method[MoveApplicationAcrossQueuesRequest, MoveApplicationAcrossQueuesResponse]{ApplicationClientProtocol, "moveApplicationAcrossQueues"}
	GetApplicationAttemptReport = Method[GetApplicationAttemptReportRequest, GetApplicationAttemptReportResponse]{ApplicationClientProtocol, "getApplicationAttemptReport"}
	GetApplicationAttempts      = Method[GetApplicationAttemptsRequest, GetApplicationAttemptsResponse]{ApplicationClientProtocol, "getApplicationAttempts"}
	GetContainerReport          = Method[GetContainerReportRequest, GetContainerReportResponse]{ApplicationClientProtocol, "getContainerReport"}
	GetContainers               = Method[GetContainersRequest, GetContainersResponse]{ApplicationClientProtocol, "getContainers"}
	GetNodeToLabels             = Method[GetNodesToLabelsRequest, GetNodesToLabelsResponse]{ApplicationClientProtocol, "getNodeToLabels"}
	GetLabelsToNodes            = Method[GetLabelsToNodesRequest, GetLabelsToNodesResponse]{ApplicationClientProtocol, "getLabelsToNodes"}
	GetClusterNodeLabels        = Method[GetClusterNodeLabelsRequest, GetClusterNodeLabelsResponse]{ApplicationClientProtocol, "getClusterNodeLabels"}
	UpdateApplicationPriority   = Method[UpdateApplicationPriorityRequest, UpdateApplicationPriorityResponse]{ApplicationClientProtocol, "updateApplicationPriority"}
	SignalToContainer           = Method[SignalContainerRequest, SignalContainerResponse]{ApplicationClientProtocol, "signalToContainer"}
	UpdateApplicationTimeouts   = Method[UpdateApplicationTimeoutsRequest, UpdateApplicationTimeoutsResponse]{ApplicationClientProtocol, "updateApplicationTimeouts"}
	GetResourceProfiles         = Method[GetAllResourceProfilesRequest, GetAllResourceProfilesResponse]{ApplicationClientProtocol, "getResourceProfiles"}
	GetResourceProfile          = Method[GetResourceProfileRequest, GetResourceProfileResponse]{ApplicationClientProtocol, "getResourceProfile"}
	GetResourceTypeInfo         = Method[GetAllResourceTypeInfoRequest, GetAllResourceTypeInfoResponse]{ApplicationClientProtocol, "getResourceTypeInfo"}
	GetClusterNodeAttributes    = Method[GetClusterNodeAttributesRequest, GetClusterNodeAttributesResponse]{ApplicationClientProtocol, "getClusterNodeAttributes"}
	GetAttributesToNodes        = Method[GetAttributesToNodesRequest, GetAttributesToNodesResponse]{ApplicationClientProtocol, "getAttributesToNodes"}
	GetNodesToAttributes        = Method[GetNodesToAttributesRequest, GetNodesToAttributesResponse]{ApplicationClientProtocol, "getNodesToAttributes"}
)

// The methods of ApplicationMasterProtocol.
var (
	RegisterApplicationMaster = Method[RegisterApplicationMasterRequest, RegisterApplicationMasterResponse]{ApplicationMasterProtocol, "registerApplicationMaster"}
	FinishApplicationMaster   = Method[FinishApplicationMasterRequest, FinishApplicationMasterResponse]{ApplicationMasterProtocol, "finishApplicationMaster"}
	Allocate                  = Method[AllocateRequest, AllocateResponse]{ApplicationMasterProtocol, "allocate"}
)

// The methods of ContainerManagementProtocol.
var (
	StartContainers            = Method[StartContainersRequest, StartContainersResponse]{ContainerManagementProtocol, "startContainers"}
	StopContainers             = Method[StopContainersRequest, StopContainersResponse]{ContainerManagementProtocol, "stopContainers"}
	GetContainerStatuses       = Method[GetContainerStatusesRequest, GetContainerStatusesResponse]{ContainerManagementProtocol, "getContainerStatuses"}
	IncreaseContainersResource = Method[IncreaseContainersResourceRequest, IncreaseContainersResourceResponse]{ContainerManagementProtocol, "increaseContainersResource"}
	UpdateContainer            = Method[ContainerUpdateRequest, ContainerUpdateResponse]{ContainerManagementProtocol, "updateContainer"}
	SignalToContainerOnNode    = Method[SignalContainerRequest, SignalContainerResponse]{ContainerManagementProtocol, "signalToContainer"}
)

// The methods of ResourceTracker.
var (
	RegisterNodeManager   = Method[RegisterNodeManagerRequest, RegisterNodeManagerResponse]{ResourceTracker, "registerNodeManager"}
	NodeHeartbeat         = Method[NodeHeartbeatRequest, NodeHeartbeatResponse]{ResourceTracker, "nodeHeartbeat"}
	UnRegisterNodeManager = Method[UnRegisterNodeManagerRequest, UnRegisterNodeManagerResponse]{ResourceTracker, "unRegisterNodeManager"}
)

// The methods of AdminProtocol.
var (
	RefreshQueues                       = Method[RefreshQueuesRequest, RefreshQueuesResponse]{AdminProtocol, "refreshQueues"}
	RefreshNodes                        = Method[RefreshNodesRequest, RefreshNodesResponse]{AdminProtocol, "refreshNodes"}
	RefreshSuperUserGroupsConfiguration = Method[RefreshSuperUserGroupsConfigurationRequest, RefreshSuperUserGroupsConfigurationResponse]{AdminProtocol, "refreshSuperUserGroupsConfiguration"}
	RefreshUserToGroupsMappings         = Method[RefreshUserToGroupsMappingsRequest, RefreshUserToGroupsMappingsResponse]{AdminProtocol, "refreshUserToGroupsMappings"}
	RefreshAdminAcls                    = Method[RefreshAdminAclsRequest, RefreshAdminAclsResponse]{AdminProtocol, "refreshAdminAcls"}
	RefreshServiceAcls                  = Method[RefreshServiceAclsRequest, RefreshServiceAclsResponse]{AdminProtocol, "refreshServiceAcls"}
	GetGroupsForUser                    = Method[GetGroupsForUserRequest, GetGroupsForUserResponse]{AdminProtocol, "getGroupsForUser"}
	UpdateNodeResource                  = Method[UpdateNodeResourceRequest, UpdateNodeResourceResponse]{AdminProtocol, "updateNodeResource"}
	RefreshNodesResources               = Method[RefreshNodesResourcesRequest, RefreshNodesResourcesResponse]{AdminProtocol, "refreshNodesResources"}
	AddToClusterNodeLabels              = Method[AddToClusterNodeLabelsRequest, AddToClusterNodeLabelsResponse]{AdminProtocol, "addToClusterNodeLabels"}
	RemoveFromClusterNodeLabels         = Method[RemoveFromClusterNodeLabelsRequest, RemoveFromClusterNodeLabelsResponse]{AdminProtocol, "removeFromClusterNodeLabels"}
	ReplaceLabelsOnNodes                = Method[ReplaceLabelsOnNodeRequest, ReplaceLabelsOnNodeResponse]{AdminProtocol, "replaceLabelsOnNodes"}
	CheckForDecommissioningNodes        = Method[CheckForDecommissioningNodesRequest, CheckForDecommissioningNodesResponse]{AdminProtocol, "checkForDecommissioningNodes"}
	RefreshClusterMaxPriority           = Method[RefreshClusterMaxPriorityRequest, RefreshClusterMaxPriorityResponse]{AdminProtocol, "refreshClusterMaxPriority"}
)

// The methods of HAServiceProtocol.
var (
	MonitorHealth       = Method[MonitorHealthRequest, MonitorHealthResponse]{HAServiceProtocol, "monitorHealth"}
	TransitionToActive  = Method[TransitionToActiveRequest, TransitionToActiveResponse]{HAServiceProtocol, "transitionToActive"}
	TransitionToStandby = Method[TransitionToStandbyRequest, TransitionToStandbyResponse]{HAServiceProtocol, "transitionToStandby"}
	GetServiceStatus    = Method[GetServiceStatusRequest, GetServiceStatusResponse]{HAServiceProtocol, "getServiceStatus"}
)
