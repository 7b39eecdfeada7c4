//go:build interop

package failure_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

var soakTime = flag.Duration("soak", 0, "run the soak test for this long")

// TestSoak has applications, nodes and connections come and go. Once the retained applications have
// reached their bound, the ResourceManager's memory, goroutines and file descriptors must stay level.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("give -soak a duration, such as 20m")
	}
	c := rig.StartFor(t, rig.Config{RM: rig.Clew, Yarn: rig.Props{"yarn.resourcemanager.max-completed-applications": "200"}})
	until, done := context.WithTimeout(t.Context(), *soakTime)
	defer done()
	var apps, containers atomic.Int64
	players, failed := errgroup.WithContext(until)
	for i := range 4 {
		players.Go(func() error {
			for ; failed.Err() == nil; apps.Add(1) {
				if err := playOneLife(t.Context(), c, i, &containers); err != nil {
					return err
				}
			}
			return nil
		})
	}
	gauges := map[string][]float64{"process_resident_memory_bytes": nil, "go_goroutines": nil, "process_open_fds": nil}
	for tick := time.Tick(*soakTime / 120); failed.Err() == nil; <-tick {
		sample(t, c, gauges)
	}
	rig.Check(t, players.Wait())
	t.Logf("%d applications, %d containers", apps.Load(), containers.Load())
	for name, values := range gauges {
		median := func(quarter int) float64 {
			part := slices.Sorted(slices.Values(values[quarter*len(values)/4 : (quarter+1)*len(values)/4]))
			return part[len(part)/2]
		}
		t.Logf("%s, median of each quarter: %.0f %.0f %.0f %.0f", name, median(0), median(1), median(2), median(3))
		if median(3) > 1.1*median(1)+5 {
			t.Errorf("%s grows", name)
		}
	}
}

func sample(t *testing.T, c *rig.Cluster, gauges map[string][]float64) {
	response, err := http.Get("http://" + c.Addr.Web + "/metrics")
	rig.Check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	for name := range gauges {
		value, err := strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindSubmatch(page)[1]), 64)
		rig.Check(t, err)
		gauges[name] = append(gauges[name], value)
	}
}

var lives atomic.Int64

// playOneLife brings a node and an application on new connections, runs containers, and ends both in one of several ways.
func playOneLife(ctx context.Context, c *rig.Cluster, player int, containers *atomic.Int64) error {
	stage, life := play.NewStage(c.Addr), lives.Add(1)
	defer stage.Close()
	node, err := stage.AddNode(ctx, play.NodeID(player), play.Size(65536, 64))
	if err != nil {
		return err
	}
	app, err := stage.Submit(ctx, fmt.Sprint("user", life%50), play.Unmanaged("default"))
	if err == nil {
		_, err = app.Register(ctx)
	}
	var granted []*yarnpb.ContainerId
	for round := 0; round < 10 && err == nil; round++ {
		var reply *yarnpb.AllocateResponse
		reply, err = app.Allocate(ctx, &yarnpb.AllocateRequest{Ask: []*yarnpb.ResourceRequest{play.Ask(1, 40, play.Size(128, 1))}, Release: granted})
		granted = nil
		for _, k := range reply.GetAllocatedContainers() {
			if containers.Add(1); k.NodeId.ID() == node.ID {
				node.Finish(k.Id.ID(), 0)
			} else {
				granted = append(granted, k.Id)
			}
		}
		_, beatErr := node.Heartbeat(ctx)
		err = cmp.Or(err, beatErr)
		time.Sleep(50 * time.Millisecond)
	}
	switch {
	case err != nil:
		return err
	case life%3 == 0:
		return cmp.Or(node.Unregister(ctx), app.Kill(ctx))
	default:
		return app.Unregister(ctx)
	}
}
