// Package nodemanager runs containers on one machine for a ResourceManager, clew's or Hadoop's.
//
// Each container has a goroutine that takes it from localisation to clean-up. Every fact that a restart needs is in a
// journal under the data directory before anyone is told of it.
//
// [NodeManager] only starts and stops the parts. Each part owns its state, and uses only those above it in this list:
//
//	common        the settings, the node's address and its tasks, which all parts share
//	nodeState     the node's own record: its ports, and the keys that check tokens
//	applications  the applications, with their tokens and journals
//	containers    the containers, and the memory and GPUs that they take
//	isolator      cgroups
//	lender        extra containers: whether there is room for them, and their eviction
//	auxServices   the auxiliary services
//	aggregator    log aggregation
//	appCleaner    the end of an application, and the deletion of its files
//	runner        a container's life
//	monitor       what the machine and the containers really use
//	recoverer     what the previous run left
//	service       ContainerManagementProtocol, for masters
//	tracker       ResourceTracker: registration and heartbeats
//	webServer     pages, REST and logs
//
// # Lock order
//
// A goroutine that holds one of these locks takes only later ones:
//
//  1. nodeState.registering
//  2. container.limiting, lender.fitting, application.uploading or application.telling
//  3. application.saving
//  4. containers.mu
//  5. applications.mu
//  6. application.mu
//  7. aggregator.mu, monitor.mu, meter.mu, or the lock of a health.Checker or background.Group
//
// The first three put reads and writes of files in order. Those named mu are never held across them.
package nodemanager
