package cli

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/ledger"
	"github.com/clew-project/clew/internal/web"
)

func newPreemptionsCommand() *cobra.Command {
	var since, queue string
	var limit uint
	var effect bool
	cmd := addJSONFlag(&cobra.Command{
		Use:   "preemptions",
		Short: "List preemptions with their cost, and each queue's time to guarantee",
		Long: `List the containers that preemption killed, or under observe_only would have, and for whom. LOST-WORK is
the victims' memory times how long they had run. Evictions, which give lent memory back, are listed apart.

Time to guarantee runs from when a queue has demand while under its guarantee until it holds the lesser of
the two. It is measured with preemption off too. An episode that is still open counts with its length so far.`,
		Example: `  clew preemptions
  clew preemptions --since 2h --queue etl
  clew preemptions --since 2026-03-01T01:00 --json`,
		Args: cobra.NoArgs,
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, _ []string) error {
			from, err := human.Moment(since, time.Now())
			if err != nil {
				return usageError("--since: %v", err)
			}
			var reply web.Preemptions
			query := url.Values{"since": {strconv.FormatInt(max(from.UnixMilli(), 0), 10)}, "queue": {queue}, "limit": {fmt.Sprint(limit)}}
			if effect {
				return showEffect(cmd, c, query)
			}
			if err := c.Get(cmd.Context(), "/clew/v1/preemptions", query, &reply); err != nil {
				return err
			}
			for _, g := range reply.Gaps {
				notify(cmd, describeGap(g))
			}
			err = show(cmd, reply, func(s *sheet) { listPreemptions(s, &reply) })
			if err == nil && len(reply.Gaps) > 0 {
				return errHistoryDamaged
			}
			return err
		}),
	})
	cmd.Flags().StringVar(&since, "since", "24h", "start at this `time`, or this long ago")
	cmd.Flags().StringVar(&queue, "queue", "", "only what this `queue`, or one below it, gained or lost")
	cmd.Flags().UintVar(&limit, "limit", 50, "list at most so many entries; the sums cover all")
	cmd.Flags().BoolVar(&effect, "effect", false, "say whether preemption helped, by replaying the period with and without it")
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues)
	return cmd
}

func listPreemptions(s *sheet, p *web.Preemptions) {
	modes := map[string]string{"off": "off", "observe": "only observed", "on": "on"}
	s.row(fmt.Sprintf("Preemption is %s. Since %s:", modes[p.Mode], formatTime(time.UnixMilli(max(p.SinceMs, p.KnownSinceMs)))))
	s.row("  killed", describeCost(p.Killed))
	if p.Mode == "observe" || p.Observed.Containers > 0 {
		s.row("  would have killed", describeCost(p.Observed))
	}
	if p.Evicted.Containers > 0 {
		s.row("  evicted from lent memory", describeCost(p.Evicted))
	}
	if len(p.Queues) > 0 {
		s.row()
		s.row("QUEUE", "KILLED", "WOULD-KILL", "LOST-WORK", "GAINED", "EPISODES", "OPEN", "TO-GUARANTEE-P50", "P95", "MAX")
	}
	for _, q := range p.Queues {
		t, times := q.TimeToGuaranteeMs, [3]string{}
		if t.Count > 0 {
			times = [3]string{formatMs(t.P50), formatMs(t.P95), formatMs(t.Max)}
		}
		s.row(q.Queue, q.Killed.Containers, q.Observed.Containers, formatWork(q.Killed), q.Gained, t.Count, q.OpenEpisodes, times[0], times[1], times[2])
	}
	if len(p.Entries) > 0 {
		s.row()
		s.row("TIME", "KIND", "REASON", "FOR", "FOR-QUEUE", "WAITED", "GAINED", "VICTIMS", "LOST-WORK", "FROM")
	}
	for _, e := range p.Entries {
		s.row(formatTime(time.UnixMilli(e.AtMs)), entryKind(&e), e.Reason, e.Beneficiary.App, e.Beneficiary.Queue, formatMs(e.WaitedMs),
			formatAmounts(e.Gained), e.Cost.Containers, formatWork(e.Cost), victimApps(e.Victims))
	}
	if p.Omitted > 0 {
		s.row()
		s.row(fmt.Sprintf("%d earlier entries are summed but not listed: raise --limit.", p.Omitted))
	}
	listEvictions(s, p.Report)
}

func listEvictions(s *sheet, r *ledger.Report) {
	if len(r.Evictions) == 0 {
		return
	}
	s.row()
	s.row("EVICTED", "APPLICATION", "QUEUE", "NODE", "SIZE", "RAN", "LOST-WORK")
	for _, e := range r.Evictions {
		for _, v := range e.Victims {
			s.row(formatTime(time.UnixMilli(e.AtMs)), v.App, v.Queue, v.Node, formatAmounts(v.Size), formatMs(v.RanMs),
				formatWork(e.Cost))
		}
	}
	if r.Evicted.Containers > len(r.Evictions) {
		s.row()
		s.row(fmt.Sprintf("%d earlier evictions are summed but not listed: raise --limit.",
			r.Evicted.Containers-len(r.Evictions)))
	}
}

func describeCost(c ledger.Cost) string {
	return fmt.Sprintf("%s of %s in all, losing %s of work", human.Plural(c.Containers, "container"), formatAmounts(c.Size), formatWork(c))
}

func formatWork(c ledger.Cost) string {
	return human.Work(float64(c.WorkSeconds[resource.MemoryName]))
}

func entryKind(e *ledger.Entry) string {
	switch {
	case e.Open:
		return "would-kill,open"
	case e.Observed:
		return "would-kill"
	}
	return "killed"
}

func victimApps(victims []ledger.Victim) string {
	var apps []string
	for _, v := range victims {
		apps = append(apps, v.App+"("+v.Queue+")")
	}
	if apps = slices.Compact(slices.Sorted(slices.Values(apps))); len(apps) > 2 {
		apps = append(apps[:2], "...")
	}
	return strings.Join(apps, ",")
}
