package cluster

import (
	"fmt"
	"math"
	"reflect"
	"strings"
)

// checkCensus counts the applications and nodes one by one, and compares the counters with that.
func (c *Cluster) checkCensus() error {
	want := Summary{AppTotals: c.totals, Nodes: map[NodeState]int{}}
	for _, a := range c.appOrder {
		r := a.newReport()
		want.Containers += r.Containers
		switch {
		case r.State == AppRunning:
			want.Running++
		case r.State == AppAccepted && r.Containers > 0:
			want.Accepted++
			want.Starting++
		case r.State == AppAccepted:
			want.Accepted++
		}
	}
	var wantMB int64
	var wantCores float64
	for _, n := range c.nodeOrder {
		want.Nodes[n.state]++
		wantMB += int64(n.containerUse.MemoryMB)
		wantCores += float64(n.containerUse.CPU)
		if n.suspicion.Suspended || n.strangers > 0 {
			want.Suspended++
		}
	}
	if got := c.Summary(); !reflect.DeepEqual(got, want) {
		return fmt.Errorf("the summary is %+v, and a count gives %+v", got, want)
	}
	usedMB, cores := c.ContainerUse()
	if usedMB != wantMB || math.Abs(cores-wantCores) > 0.001*float64(len(c.nodeOrder)) {
		return fmt.Errorf("containers use %d MB and %g cores, and a sum gives %d and %g", usedMB, cores, wantMB, wantCores)
	}
	return c.checkCountsByType()
}

func (c *Cluster) checkCountsByType() error {
	counts := map[standing]int{}
	for _, a := range c.appOrder {
		counts[standing{kind: strings.ToUpper(a.Submission.Type), state: a.state}]++
		counts[standing{kind: AnyType, state: a.state}]++
	}
	for key, want := range counts {
		if got := c.CountApps(key.kind, key.state); got != want {
			return fmt.Errorf("%d applications are counted as %+v, and there are %d", got, key, want)
		}
	}
	return nil
}
