package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/web/figures"
	"github.com/clew-project/clew/internal/web/status"
)

// lendingReport is lending now, and over a period.
type lendingReport struct {
	Now *status.Lending `json:"now"`
	// NotLending is a page of the running nodes that take no extra container.
	NotLending status.Nodes `json:"notLending"`

	FromMs int64 `json:"fromMs"`
	// Past is absent if nothing was lent, or would have been.
	Past   *history.Lending `json:"past,omitempty"`
	Queues []lentQueue      `json:"queues,omitempty"`
	Gaps   []trace.Gap      `json:"gaps,omitempty"`
}

// lentQueue is the lent memory that a queue ran on in the period.
type lentQueue struct {
	Queue  string  `json:"queue"`
	MeanMB float64 `json:"meanMB"`
	PeakMB float64 `json:"peakMB"`
}

func newLendingCommand() *cobra.Command {
	return addPeriodFlags(addJSONFlag(&cobra.Command{
		Use:   "lending",
		Short: "Show what is lent of idle memory and what is evicted, or what would be",
		Long: `Show how much of the memory that containers hold and do not use is lent to others, which nodes cannot lend
and why, and what lending gained and lost in a period. While clew.reclaim.mode is observe, the figures are an
estimate of what it would have done. clew preemptions lists each eviction.`,
		Example: `  clew lending
  clew lending --from 30d --json`,
		Args: cobra.NoArgs,
		RunE: withWeb(showLending),
	}), "7d")
}

func showLending(cmd *cobra.Command, c *webclient.Client, _ []string) error {
	period, err := periodQuery(cmd)
	if err != nil {
		return err
	}
	var now status.Cluster
	if err := c.Get(cmd.Context(), "/clew/v1/cluster", nil, &now); err != nil {
		return err
	}
	if now.Lending == nil {
		return errors.New("this ResourceManager cannot lend: clew waste shows how much memory is idle")
	}
	report := &lendingReport{Now: now.Lending}
	err = c.Get(cmd.Context(), "/clew/v1/nodes", url.Values{"lending": {"not-lending"}}, &report.NotLending)
	if err != nil {
		return err
	}
	var past history.Usage
	pastErr := c.Get(cmd.Context(), "/clew/v1/usage", period, &past)
	if pastErr == nil {
		report.takePast(&past)
	}
	if err := show(cmd, report, report.fill); err != nil {
		return err
	}
	for _, g := range past.Gaps[max(len(past.Gaps)-10, 0):] {
		notify(cmd, describeGap(g))
	}
	if past.Damaged {
		return errHistoryDamaged
	}
	return pastErr
}

func (r *lendingReport) takePast(u *history.Usage) {
	r.FromMs, r.Past, r.Gaps = u.FromMs, u.Lending, u.Gaps
	for i := range u.Queues {
		mean, peak := u.Overall(&u.Queues[i], usage.Lent, resource.MemoryName)
		if peak > 0 {
			r.Queues = append(r.Queues, lentQueue{u.Queues[i].Queue, mean, peak})
		}
	}
}

func (r *lendingReport) fill(s *sheet) {
	s.row(r.Now.Summary)
	if r.FromMs != 0 {
		r.describePast(s)
	}
	if len(r.Queues) > 0 {
		s.row()
		s.row("QUEUE", "LENT-MEAN", "LENT-PEAK")
	}
	for _, q := range r.Queues {
		s.row(q.Queue, human.Memory(q.MeanMB), human.Memory(q.PeakMB))
	}
	r.listNodes(s)
}

func (r *lendingReport) describePast(s *sheet) {
	s.row()
	s.row("From " + formatTime(time.UnixMilli(r.FromMs)) + ":")
	none := &history.Lending{Summary: []string{"No loan is recorded, and no chance of one was observed."}}
	for _, sentence := range cmp.Or(r.Past, none).Summary {
		s.row(sentence)
	}
	if len(r.Gaps) > 0 {
		s.row("History has gaps in this period, and what was lent or evicted in them is not counted.")
	}
}

func (r *lendingReport) listNodes(s *sheet) {
	s.row()
	s.row("STATE", "NODES")
	for _, state := range figures.LendingStates {
		if r.Now.Nodes[state] > 0 {
			s.row(state, r.Now.Nodes[state])
		}
	}
	if len(r.NotLending.Nodes) > 0 {
		s.row()
		s.row("NODE", "STATE", "LENT", "REASON")
	}
	for _, n := range r.NotLending.Nodes {
		s.row(n.ID, n.Lending.State, memoryOf(n.Lending.Lent), n.Lending.Reason)
	}
	more := r.NotLending.Total - len(r.NotLending.Nodes)
	if more > 0 {
		s.row()
		s.row(fmt.Sprintf("And %d more, which the console lists.", more))
	}
}

// listPastLending adds a paragraph, if there is anything to tell.
func listPastLending(s *sheet, past *history.Lending) {
	if past == nil {
		return
	}
	s.row()
	for _, sentence := range past.Summary {
		s.row(sentence)
	}
}

// appLending is an application's part in lending.
type appLending struct {
	Lent      resource.Amounts `json:"lent,omitempty"`
	Borrowing status.Borrowing `json:"borrowing,omitzero"`
	// ExtraContainers are the ids of those that run on lent memory.
	ExtraContainers []string `json:"extraContainers,omitempty"`
}

func (l *appLending) takeLending(page *status.AppPage) {
	l.Lent, l.Borrowing = page.Lent, page.Borrowing
	for _, k := range page.Running {
		if k.Extra {
			l.ExtraContainers = append(l.ExtraContainers, k.ID.String())
		}
	}
}

func (l *appLending) describeLending(s *sheet) {
	s.field("On lent memory", formatAmounts(l.Lent))
	b := l.Borrowing
	if b == (status.Borrowing{}) {
		return
	}
	text := fmt.Sprintf("%d granted, %d promoted, %d evicted", b.Granted, b.Promoted, b.Evicted)
	if b.Evicted > 0 {
		text += ", losing " + human.Work(b.LostMBSeconds) + " of work"
	}
	s.field("Extra containers", text)
}

// extraMark follows the size of a container that runs on lent memory.
func (l *appLending) extraMark(container fmt.Stringer) string {
	if slices.Contains(l.ExtraContainers, container.String()) {
		return " (lent)"
	}
	return ""
}
