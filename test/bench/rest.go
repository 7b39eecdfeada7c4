//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// Beside the applications that allocate, half of the rest wait to start and half have ended.
const (
	restApps    = 10000
	restRepeats = 9
)

var (
	polled    = saturated.with(func(w *workload) { w.nodes, w.slots = 5000, 64 })
	restLists = []string{"apps", "scheduler", "nodes", "metrics", "appstatistics"}
	keepApps  = rig.Props{"yarn.resourcemanager.max-completed-applications": fmt.Sprint(restApps)}
)

func restCase(queues rig.Props) benchCase {
	sides := capacity(queues.With(rig.Props{"maximum-applications": fmt.Sprint(10 * restApps)}))
	for s, config := range sides {
		config.Yarn = config.Yarn.With(keepApps)
		sides[s] = config
	}
	return benchCase{"rest", "REST lists; 5,000 nodes, 10,000 applications", nil, without(defaultSide, without(batchedSide, sides)), rest}
}

// rest times each list while the nodes only send heartbeats. Then it measures allocation with and without a client
// that fetches every list once a second.
func rest(config rig.Config) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) (figures []figure, err error) {
		l := newLoad(play.NewStage(c.Addr))
		defer l.stop()
		masters, err := l.populate()
		if err != nil {
			return nil, err
		}
		for _, list := range restLists {
			median, err := timeList(l.ctx, c, list)
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure{measure: "`" + list + "`, median ms", value: median.Seconds() * 1000})
		}
		for i, app := range masters {
			l.loop(func() error { return l.runMaster(app, polled.asks(i), phase(i, polled.apps)) })
		}
		cost, err := pollingCost(c, l, warmUp(config.RM))
		return append(figures, cost...), err
	})
}

func (l *load) populate() (masters []*play.App, err error) {
	if err := l.addNodes(polled); err != nil {
		return nil, err
	}
	masters = make([]*play.App, polled.apps)
	return masters, inParallel(restApps, func(i int) error {
		user, queue := polled.owner(i)
		app, err := l.stage.Submit(l.ctx, user, play.Unmanaged(queue))
		switch {
		case err != nil:
		case i < len(masters):
			masters[i] = app
			_, err = app.Register(l.ctx)
		case i%2 == 0:
			err = app.Kill(l.ctx)
		}
		return err
	})
}

// timeList fetches as often again first, for Hadoop's compiler.
func timeList(ctx context.Context, c *rig.Cluster, list string) (time.Duration, error) {
	var times []time.Duration
	for range 2 * restRepeats {
		start := time.Now()
		if err := fetchList(ctx, c, list); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	return slices.Sorted(slices.Values(times[restRepeats:]))[restRepeats/2], nil
}

func fetchList(ctx context.Context, c *rig.Cluster, list string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Addr.Web+"/ws/v1/cluster/"+list+"?user.name="+rig.User(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// io.Discard would read 8 KB at a time, and the reader's system calls would be most of what is measured.
	if _, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 256<<10)); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", list, response.Status)
	}
	return err
}

// pollingCost measures a polled window between two quiet ones, so that a drift of the rate cancels out.
func pollingCost(c *rig.Cluster, l *load, warmUp time.Duration) ([]figure, error) {
	err1 := l.wait(warmUp)
	before, err2 := observe(c, l)
	ctx, stop := context.WithCancel(l.ctx)
	l.loops.Go(func() { l.poll(ctx, c) })
	during, err3 := observe(c, l)
	stop()
	after, err4 := observe(c, l)
	quiet := (before.rate() + after.rate()) / 2
	return []figure{
		{"containers/s", quiet, more},
		{"containers/s while polled", during.rate(), more},
		{"throughput kept while polled, %", 100 * during.rate() / quiet, neither},
	}, errors.Join(err1, err2, err3, err4)
}

func (l *load) poll(ctx context.Context, c *rig.Cluster) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		for _, list := range restLists {
			if err := fetchList(ctx, c, list); err != nil && ctx.Err() == nil {
				l.cancel(err)
			}
		}
	}
}
