package resourcemanager

// The numbers, in yarnpb's .proto files, of the fields that this package reads or writes by hand.
const (
	// ApplicationId
	appIDSeqField              = 1
	appIDClusterTimestampField = 2

	// ApplicationAttemptId
	attemptIDAppField = 1
	attemptIDSeqField = 2

	// ContainerId
	containerIDAttemptField = 2
	containerIDSeqField     = 3

	// Priority
	priorityValueField = 1

	nodeIDHostField = 1
	nodeIDPortField = 2

	// ContainerStatus
	statusContainerField     = 1
	statusStateField         = 2
	statusDiagnosticsField   = 3
	statusExitField          = 4
	statusExecutionTypeField = 6
	statusUseField           = 10000
	statusEvictedField       = 10001
	statusSubStateField      = 8

	// ContainerUse
	useMemoryField    = 1
	usePeakField      = 2
	useMBSecondsField = 3
	useCPUField       = 4
	useMeasuredField  = 5
	useHeapField      = 6

	// NodeHeartbeatRequest
	heartbeatStatusField = 1

	// NodeHeartbeatResponse
	heartbeatReplyCleanupField = 5
	heartbeatReplyRemoveField  = 9

	// NodeStatus
	nodeStatusContainersField = 3

	// AllocateRequest
	allocateReleaseField = 2

	// AllocateResponse
	allocateReplyContainersField = 3
	allocateReplyCompletedField  = 4
	allocateReplyNMTokensField   = 9

	// Container
	containerIDField          = 1
	containerNodeField        = 2
	containerHTTPAddressField = 3
	containerResourceField    = 4
	containerPriorityField    = 5
	containerTokenField       = 6
	containerRequestIDField   = 8
	containerVersionField     = 9

	// ContainerTokenIdentifier
	grantNodeAddressField   = 2
	grantUserField          = 3
	grantResourceField      = 4
	grantExpiryField        = 5
	grantKeyIDField         = 6
	grantRMIdentifierField  = 7
	grantPriorityField      = 8
	grantCreationTimeField  = 9
	grantLogContextField    = 10
	grantContainerTypeField = 12
	grantExecutionTypeField = 13
	grantVersionField       = 14
	grantRequestIDField     = 15

	// Token
	tokenIdentifierField = 1
	tokenPasswordField   = 2
	tokenKindField       = 3
	tokenServiceField    = 4

	// NMToken
	nmTokenNodeField  = 1
	nmTokenTokenField = 2

	// NMTokenIdentifier
	nmIdentifierAttemptField = 1
	nmIdentifierNodeField    = 2
	nmIdentifierUserField    = 3
	nmIdentifierKeyIDField   = 4
)
