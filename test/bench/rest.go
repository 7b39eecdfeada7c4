//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

const (
	restApps    = 10000
	restRepeats = 9
	// restPeriod is long enough for the JVM to compile, and for one slow moment not to decide the median.
	restPeriod = 2 * time.Second
)

var (
	polled    = saturated.with(func(w *workload) { w.nodes, w.slots = 5000, 64 })
	restLists = []string{"apps", "scheduler", "nodes", "metrics", "appstatistics"}
	keepApps  = rig.Props{"yarn.resourcemanager.max-completed-applications": fmt.Sprint(restApps)}
)

// withManyApps returns sides that accept restApps applications, and remember as many.
func withManyApps(queues rig.Props) map[side]rig.Config {
	return withSettings(keepApps, capacity(queues.With(rig.Props{"maximum-applications": fmt.Sprint(10 * restApps)})))
}

// rest times each list while the nodes only send heartbeats. Then it measures allocation with and without a client
// that fetches every list once a second.
func rest(config rig.Config) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) (figures []figure, err error) {
		l := newLoad(play.NewStage(c.Addr))
		defer l.stop()
		masters, err := l.populate(polled, restApps)
		if err != nil {
			return nil, err
		}
		for _, list := range restLists {
			ms, err := medianMs(restRepeats, restRepeats, restPeriod, func() (time.Duration, error) {
				return timed(func() error { return fetchList(l.ctx, c, list) })
			})
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure{measure: "`" + list + "`, median ms", value: ms})
		}
		l.runMasters(polled, masters)
		cost, err := costOf(l.poll, "while polled", c, l, warmUp(config.RM))
		return append(figures, cost...), err
	})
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

// costOf measures a window in which disturb runs between two quiet ones, so that a drift of the rate cancels out.
func costOf(
	disturb func(context.Context, *rig.Cluster), while string, c *rig.Cluster, l *load, warmUp time.Duration,
) ([]figure, error) {
	err1 := l.wait(warmUp)
	before, err2 := observe(c, l)
	ctx, stop := context.WithCancel(l.ctx)
	l.loops.Go(func() { disturb(ctx, c) })
	during, err3 := observe(c, l)
	stop()
	after, err4 := observe(c, l)
	quiet := (before.rate() + after.rate()) / 2
	return []figure{
		{"containers/s", quiet, more},
		{"containers/s " + while, during.rate(), more},
		{"throughput kept " + while + ", %", 100 * during.rate() / quiet, neither},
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
