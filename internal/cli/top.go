package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/web/status"
)

// topView is what clew top shows. Keys change it while it runs.
type topView struct {
	queue, sort string
	waitingOnly bool
	interval    time.Duration
}

type topFrame struct {
	Cluster status.Cluster `json:"cluster"`
	Queues  status.Tree    `json:"queues"`
	Apps    status.Apps    `json:"apps"`
}

func newTopCommand() *cobra.Command {
	var view topView
	var once bool
	cmd := addJSONFlag(&cobra.Command{
		Use:   "top",
		Short: "Watch queues and applications, and why they wait",
		Long: `Watch the cluster, its busiest queues and its applications. In a queue's bar, # is use within the guarantee,
+ is borrowed, - is guarantee left unused and . is room up to the maximum.

Keys: m, w and n sort by memory, by wait and by age; f shows only waiting applications; q quits.
When the output is not a terminal, it is printed once.`,
		Example: `  clew top
  clew top --queue etl --sort wait
  clew top --once`,
		Args: cobra.NoArgs,
		RunE: withReader(func(cmd *cobra.Command, c *reader, _ []string) error {
			if view.interval < 100*time.Millisecond {
				return usageError("--interval must be at least 100ms")
			}
			const rows = 50
			frame, err := view.fetch(cmd.Context(), c, rows)
			if err != nil {
				return err
			}
			if once || cmd.Flag("json").Changed || !term.IsTerminal(int(os.Stdout.Fd())) || !term.IsTerminal(int(os.Stdin.Fd())) {
				return show(cmd, frame, func(s *sheet) { frame.fill(s, rows) })
			}
			return view.watch(cmd.Context(), c)
		}),
	})
	cmd.Flags().StringVar(&view.queue, "queue", "", "only this `queue` and those below it")
	cmd.Flags().StringVar(&view.sort, "sort", "memory", "order applications by memory, wait or newest")
	cmd.Flags().BoolVar(&view.waitingOnly, "waiting", false, "only applications that wait")
	cmd.Flags().DurationVar(&view.interval, "interval", 2*time.Second, "time between updates")
	cmd.Flags().BoolVar(&once, "once", false, "print once and exit")
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues)
	return cmd
}

func (v *topView) fetch(ctx context.Context, c *reader, rows int) (*topFrame, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // enough to leave a frozen ResourceManager for the next
	defer cancel()
	c.forget()
	f, query := &topFrame{}, url.Values{"state": {"active"}, "sort": {v.sort}, "queue": {v.queue}, "limit": {strconv.Itoa(rows)}}
	if v.waitingOnly {
		query.Set("state", "waiting")
	}
	err := c.Get(ctx, "/clew/v1/cluster", nil, &f.Cluster)
	if err == nil {
		err = cmp.Or(c.Get(ctx, "/clew/v1/queues/"+cmp.Or(v.queue, "root"), nil, &f.Queues), c.Get(ctx, "/clew/v1/apps", query, &f.Apps))
	}
	return f, err
}

const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the other screen, with no cursor, and long lines cut by the terminal
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	bold, plain = "\x1b[1m", "\x1b[m"
	cursorHome  = "\x1b[H"
	eraseLine   = "\x1b[K"
	eraseBelow  = "\x1b[J"
	controlC    = 3
)

func (v *topView) watch(ctx context.Context, c *reader) error {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }()
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	keys := readKeys(os.Stdin, quit)
	for {
		v.draw(ctx, c)
		select {
		case <-ctx.Done():
			return nil
		case key := <-keys:
			v.sort = cmp.Or(map[byte]string{'m': "memory", 'w': "wait", 'n': "newest"}[key], v.sort)
			v.waitingOnly = v.waitingOnly != (key == 'f')
		case <-time.After(v.interval):
		}
	}
}

// readKeys quits by itself, so that q works while a call hangs.
func readKeys(from io.Reader, quit func()) <-chan byte {
	keys := make(chan byte, 16)
	go func() {
		defer quit()
		for key := make([]byte, 1); ; {
			if _, err := from.Read(key); err != nil || key[0] == 'q' || key[0] == controlC {
				return
			}
			select {
			case keys <- key[0]:
			default:
			}
		}
	}()
	return keys
}

// draw shows a failure in place of the figures, and so outlasts a restart of the ResourceManager.
func (v *topView) draw(ctx context.Context, c *reader) {
	_, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || height <= 1 {
		height = 24
	}
	var page strings.Builder
	s := &sheet{tabwriter.NewWriter(&page, 0, 0, 2, ' ', 0)}
	if frame, err := v.fetch(ctx, c, height); err == nil {
		if reading := frame.Cluster.Reading; reading != nil {
			s.row(readingLine(reading))
			if reading.Hidden > 0 {
				s.field("error:", incomplete(reading))
			}
		}
		frame.fill(s, max(height/3, 3))
	} else if !errors.Is(err, context.Canceled) {
		s.field("error:", err)
	}
	s.columns.Flush()
	lines := strings.Split(page.String(), "\n")
	lines = append(lines[:min(len(lines), height-1)], "sorted by "+v.sort+"   m memory  w wait  n newest  f waiting only  q quit")
	for i, line := range lines {
		if strings.HasPrefix(line, "QUEUE ") || strings.HasPrefix(line, "APPLICATION ") {
			lines[i] = bold + line + plain
		}
	}
	fmt.Print(cursorHome, strings.Join(lines, eraseLine+"\r\n"), eraseBelow)
}

func (f *topFrame) fill(s *sheet, maxQueues int) {
	c := &f.Cluster
	s.row(fmt.Sprintf("%s  %s scheduler, preemption %s, active for %s", time.UnixMilli(c.NowMs).Format(time.TimeOnly), c.Scheduler, c.Preemption, human.Duration(c.NowMs-c.StartMs)))
	s.row(fmt.Sprintf("Memory %s of %s, %s pending   Vcores %d of %d   Containers %d", memoryOf(c.Allocated), memoryOf(c.Total), memoryOf(c.Pending),
		c.Allocated[resource.VCoresName], c.Total[resource.VCoresName], c.Containers))
	s.row(fmt.Sprintf("Apps %d running, %d accepted   Nodes %d running, %d unhealthy, %d lost", c.Apps[cluster.AppRunning], c.Apps[cluster.AppAccepted],
		c.Nodes[cluster.NodeRunning], c.Nodes[cluster.NodeUnhealthy], c.Nodes[cluster.NodeLost]))
	if c.Lending != nil && (c.Lending.Containers > 0 || c.Lending.WouldLendContainers > 0) {
		s.row(c.Lending.Summary)
	}
	s.row()
	listQueueRows(s, busiest(f.Queues.Queues, maxQueues), func(q *status.Queue) string { return queueBar(q, f.Queues.Total) })
	s.row()
	s.row("APPLICATION", "USER", "QUEUE", "STATE", "AGE", "MEMORY", "PENDING", "NAME", "WAITS")
	for _, a := range f.Apps.Apps {
		waits := ""
		if a.WaitClass != "" {
			waits = fmt.Sprintf("%s %s: %s", formatMs((f.Apps.NowMs-a.WaitSinceMs)/1000*1000), a.WaitClass, a.Why)
		}
		s.row(a.ID, a.User, strings.TrimPrefix(a.Queue, "root."), a.State, formatMs((f.Apps.NowMs-a.SubmitMs)/1000*1000),
			memoryOf(a.Allocated), memoryOf(a.Pending), fmt.Sprintf("%.20s", a.Name), waits)
	}
	if more := f.Apps.Total - len(f.Apps.Apps); more > 0 {
		s.row()
		s.row(fmt.Sprintf("%d more are not shown: `clew apps --active` lists all.", more))
	}
}

// busiest returns the leaves with the most demand.
func busiest(queues []status.Queue, limit int) []status.Queue {
	leaves := slices.DeleteFunc(slices.Clone(queues), func(q status.Queue) bool { return !q.Leaf })
	demand := func(q status.Queue) int64 { return q.Allocated[resource.MemoryName] + q.Pending[resource.MemoryName] }
	slices.SortStableFunc(leaves, func(a, b status.Queue) int { return cmp.Compare(demand(b), demand(a)) })
	return leaves[:min(len(leaves), limit)]
}

// queueBar draws the resource type that binds a queue against the whole partition's, and names it unless it is memory.
func queueBar(q *status.Queue, total resource.Amounts) string {
	const cells = 20
	binding := cmp.Or(q.Binding, resource.MemoryName)
	bar := []byte(strings.Repeat(" ", cells))
	for i := range bar {
		covers := func(amounts resource.Amounts) bool {
			return 2*cells*amounts[binding] > int64(2*i+1)*total[binding]
		}
		switch {
		case covers(q.Allocated) && covers(q.Guarantee):
			bar[i] = '#'
		case covers(q.Allocated):
			bar[i] = '+'
		case covers(q.Guarantee):
			bar[i] = '-'
		case covers(q.Maximum):
			bar[i] = '.'
		}
	}
	if binding != resource.MemoryName {
		return fmt.Sprintf("[%s] %d of %d %s", bar, q.Allocated[binding], q.Guarantee[binding], binding)
	}
	return "[" + string(bar) + "]"
}
