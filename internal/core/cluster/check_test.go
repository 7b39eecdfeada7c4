package cluster

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// check recomputes every total and index, and every cached report.
func (c *Cluster) check() error {
	errs := []error{c.sched.Check(), c.checkCensus()}
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(len(c.apps) == len(c.appOrder) && len(c.nodes) == len(c.nodeOrder), "an index and its order differ in length")
	appsOn := map[int]int{}
	for _, a := range c.appOrder {
		c.checkApp(a, require)
		for slot := range a.ranOn.all() {
			appsOn[slot]++
		}
	}
	usable := 0
	for _, n := range c.nodeOrder {
		require(n.state.Active() != slices.Contains(c.inactive, n), "%s is %s, against the list of inactive nodes", n.info.ID, n.state)
		require(n.report == nil || reflect.DeepEqual(n.report, n.newReport()), "the report of %s is stale", n.info.ID)
		require((n.sched != nil) == (n.state == NodeRunning || n.state == NodeDecommissioning), "%s is %s, against the scheduler", n.info.ID, n.state)
		require(slices.Contains(c.suspects, n) == (n.suspicion.UntilMs != 0),
			"%s is wrongly listed as a suspect", n.info.ID)
		if n.sched != nil {
			require(n.sched.Open() == (n.works() && n.isWilling()), "%s is wrongly open or closed", n.info.ID)
			isLeft := func(m *node) bool {
				return m.works() && !m.suspicion.Suspended && m.sched.Partition() == n.sched.Partition()
			}
			require(!n.suspicion.Suspended || slices.ContainsFunc(c.nodeOrder, isLeft),
				"%s is suspended, and no node is left", n.info.ID)
			usable++
		}
		require((len(n.stopping) > 0) == (n.stopWait.slot > 0), "%s would wait for ever for a stop", n.info.ID)
		if n.state.Active() {
			c.checkNode(n, appsOn[n.slot], require)
		}
	}
	require(usable == c.usableNodes, "%d nodes are usable, not %d", usable, c.usableNodes)
	return errors.Join(errs...)
}

func (c *Cluster) checkApp(a *app, require func(bool, string, ...any)) {
	id := a.Submission.ID
	var held resource.Vector
	count := 0
	withProcess := map[bool]int32{} // by whether they are masters
	for _, t := range a.attempts {
		require(t.State.Final() || t == a.attempt(), "%s is not the latest attempt and is %s", t.ID, t.State)
		for k := range t.containers.all {
			require(t.containers.find(k.ID.Seq) == k, "%s cannot be found", k.ID)
			require(k.phase != ended && k.node.sched == k.Node, "%s has ended, or its node has gone", k.ID)
			require(k.phase != Fetched || k.node.sweep.slot > 0 || c.config.ContainerExpiryMs == 0, "%s would never expire", k.ID)
			held, count = held.Add(*k.size), count+1
			if k.isWorking() {
				withProcess[k.AM]++
			}
		}
	}
	require(a.working == working{withProcess[false], withProcess[true]}, "%s miscounts its processes", id)
	require(held == a.held, "%s holds %v, not %v", id, held, a.held)
	if a.sched == nil {
		require(count == 0 && a.Outcome != "" && a.lifetime.slot+a.liveness.slot == 0, "%s has left the scheduler, and is not at rest", id)
	} else {
		require(held == a.sched.Allocated().Add(a.sched.Extra()) && count == len(a.sched.Containers()), "%s and the scheduler differ", id)
		require(!a.attempt().State.Final(), "%s is scheduled without a live attempt", id)
	}
	if cached := a.report; cached != nil {
		require(reflect.DeepEqual(a.currentReport(), a.newReport()), "the report of %s is stale", id)
		a.report = cached
	}
}

func (c *Cluster) checkNode(n *node, apps int, require func(bool, string, ...any)) {
	started, listed := 0, 0
	for _, k := range c.containersOn(n) {
		if k.phase == Running {
			if started++; k.beat == n.beat {
				listed++
			}
		}
	}
	require(c.slots[n.slot] == n && n.apps == apps, "%s has the wrong slot, or %d applications for %d", n.info.ID, n.apps, apps)
	require(n.running == started && n.listed == listed, "%s counts %d running and %d listed, not %d and %d", n.info.ID, n.running, n.listed, started, listed)
}
