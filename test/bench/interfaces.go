//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/chromium"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// A use is one thing that a person does, as each side spells it. Hadoop's is empty where it has nothing like it.
// In both, APP stands for a running application and NODE for a node.
type use struct{ clew, hadoop string }

var commands = []use{
	{"apps", "ApplicationCLI application -list -appStates ALL"},
	{"app APP", "ApplicationCLI application -status APP"},
	{"nodes", "NodeCLI -list"},
	{"queues", "QueueCLI -list all"},
	{"queues q0", "QueueCLI -status q0"},
	{"kill VICTIM", "ApplicationCLI application -kill VICTIM"},
	{"why", ""}, {"why APP", ""}, {"top --once", ""}, {"usage", ""}, {"preemptions", ""},
	{"waste", ""}, {"lending", ""}, {"usage --price memory=1", ""},
	{"config check", ""}, {"config history", ""}, {"config show", ""}, {"trace export -o now.trace", ""},
}

var pages = []use{
	{"/healthz", ""}, // two letters of text: what the browser itself takes
	{"/#/", "/cluster"}, {"/#/apps", "/cluster/apps"}, {"/#/apps/APP", "/cluster/app/APP"}, {"/#/nodes", "/cluster/nodes"},
	{"/#/queues", "/cluster/scheduler"},
	{"/#/queues/root.q0", ""}, {"/#/nodes/NODE", ""}, {"/#/preemptions", ""}, {"/#/usage", ""}, {"/#/config", ""},
	{"/#/waste", ""}, {"/#/whatif", ""},
}

// interfaces times every command and page on a full cluster, whose running applications all wait for more.
func interfaces(w workload, apps int) measurer {
	return func(config rig.Config) ([]figure, error) {
		return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
			l := newLoad(play.NewStage(c.Addr))
			defer l.stop()
			masters, err := l.populate(w, apps)
			if err != nil {
				return nil, err
			}
			if err := l.hold(masters, int32(2*w.nodes*w.slots/w.apps), interval).await(w.nodes * w.slots * 9 / 10); err != nil {
				return nil, err
			}
			names := strings.NewReplacer("APP", masters[0].ID.String(), "NODE", play.NodeID(0).String())
			typed, err := timeUses(config.RM, commands, "`clew %s`, ms", func(line string) (time.Duration, error) {
				return l.timeCommand(c, config.RM, names.Replace(line))
			})
			if err != nil {
				return nil, err
			}
			tab, closeBrowser := chromium.Open()
			defer closeBrowser()
			shown, err := timeUses(config.RM, pages, "page `%s`, ms", func(path string) (time.Duration, error) {
				return timePage(tab, c, names.Replace(path))
			})
			return append(typed, shown...), err
		})
	}
}

// timeUses gives the median of each use, after one that is not counted.
func timeUses(impl rig.Impl, uses []use, measure string, once func(string) (time.Duration, error)) (figures []figure, err error) {
	for _, u := range uses {
		f, spelling := figure{measure: fmt.Sprintf(measure, u.clew)}, u.clew
		if impl == rig.Hadoop {
			spelling = u.hadoop
		}
		if spelling != "" {
			if f.value, err = medianMs(1, *repeats, 0, func() (time.Duration, error) { return once(spelling) }); err != nil {
				return nil, fmt.Errorf("%s: %w", spelling, err)
			}
		}
		figures = append(figures, f)
	}
	return figures, nil
}

func (l *load) timeCommand(c *rig.Cluster, impl rig.Impl, line string) (time.Duration, error) {
	if strings.Contains(line, "VICTIM") {
		victim, err := l.stage.Submit(l.ctx, rig.User(), play.Unmanaged(leafName(0)))
		if err != nil {
			return 0, err
		}
		line = strings.ReplaceAll(line, "VICTIM", victim.ID.String())
	}
	words := strings.Fields(line)
	if impl == rig.Clew {
		return timeRun(c.Clew(words...))
	}
	return timeRun(yarnCommand(c, words[0], words[1:]...))
}

func yarnCommand(c *rig.Cluster, class string, args ...string) *exec.Cmd {
	return c.Hadoop("yarn.client.cli."+class, args...)
}

// untilDrawn gives the time from the start of navigation to the first frame after a page has its content. The
// console sets its title then, and Hadoop's pages build their tables before the load event.
const untilDrawn = `new Promise((resolve, reject) => {
	const look = () => {
		if (document.readyState !== 'complete' || document.title === 'clew') return setTimeout(look, 1);
		const failure = document.querySelector('.notice.bad')?.innerText;
		if (failure || performance.getEntriesByType('navigation')[0].responseStatus !== 200) return reject(new Error(failure ?? document.title));
		requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
	};
	look();
})`

func timePage(tab context.Context, c *rig.Cluster, path string) (time.Duration, error) {
	if err := chromedp.Do(tab, chromedp.Navigate("about:blank"), chromedp.Navigate("http://"+c.Addr.Web+path)); err != nil {
		return 0, err
	}
	ms, err := chromedp.Run(tab, chromedp.Evaluate[float64](untilDrawn, chromedp.EvalAwaitPromise))
	return time.Duration(ms * float64(time.Millisecond)), err
}

// logs times each side's reader on the same aggregated logs, of a job that wrote a line and of one that wrote 75 MB.
func logs(config rig.Config) ([]figure, error) {
	reader := config.RM
	config.RM, config.NMs = rig.Clew, []rig.Impl{rig.Clew}
	config.Yarn = config.Yarn.With(rig.Props{"yarn.log-aggregation-enable": "true"})
	return withCluster(config, func(c *rig.Cluster) (figures []figure, err error) {
		for _, job := range []struct{ size, lines string }{{"one line", "1"}, {"75 MB", "10000000"}} {
			if _, err := rig.Output(c.Clew("run", "--tag", job.lines, "--", "sh", "-c", "seq "+job.lines+` >"$LOG_DIRS/numbers.log"`)); err != nil {
				return nil, err
			}
			id, err := awaitAggregation(c, job.lines)
			if err != nil {
				return nil, err
			}
			ms, err := medianMs(1, *repeats, 0, func() (time.Duration, error) {
				if reader == rig.Clew {
					return timeRun(c.Clew("logs", id))
				}
				return timeRun(yarnCommand(c, "LogsCLI", "-applicationId", id))
			})
			if err != nil {
				return nil, err
			}
			figures = append(figures, figure{measure: job.size + ", ms", value: ms})
		}
		return figures, nil
	})
}

func awaitAggregation(c *rig.Cluster, tag string) (id string, err error) {
	err = c.RM.Await("hear that the logs are stored", func() bool {
		apps, _ := c.Apps(tag)
		if len(apps) == 0 {
			return false
		}
		id = apps[0].GetApplicationId().ID().String()
		return apps[0].GetLogAggregationStatus() == yarnpb.LogAggregationStatus_LOG_SUCCEEDED
	})
	return id, err
}
