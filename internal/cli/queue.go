package cli

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/web/status"
)

// withQueuePage makes clew queues show one queue in full when it is given a name.
func withQueuePage(cmd *cobra.Command) *cobra.Command {
	partition, list := cmd.Flags().String("partition", "", "with QUEUE, show its figures for this node `label`"), cmd.RunE
	one := withReader(func(cmd *cobra.Command, c *reader, args []string) error {
		var page status.QueuePage
		if err := c.Get(cmd.Context(), "/clew/v1/queues/"+args[0], url.Values{"partition": {*partition}}, &page); err != nil {
			return err
		}
		return show(cmd, page, func(s *sheet) { describeQueue(s, &page) })
	})
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), completeQueues
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 && *partition != "":
			return usageError("--partition needs a QUEUE, such as root")
		case len(args) == 0:
			return list(cmd, args)
		case args[0] == "" || strings.Contains(args[0], "/"):
			return usageError("%q is not the name of a queue", args[0])
		}
		return one(cmd, args)
	}
	return cmd
}

func describeQueue(s *sheet, page *status.QueuePage) {
	s.row(fmt.Sprintf("%s (%s scheduler)", page.Queues[0].Path, page.Scheduler))
	for _, section := range page.Sections {
		s.row()
		s.row(section.Title)
		for _, f := range section.Figures {
			s.row("  "+f.Name, f.Value, f.Meaning)
		}
	}
	if len(page.Users) > 0 {
		s.row()
		s.row("USER", "WEIGHT", "APPS-ACTIVE", "APPS-PENDING", "USED", "PENDING", "LIMIT", "AM-USED", "AM-LIMIT")
	}
	for _, u := range page.Users {
		s.row(u.Name, u.Weight, u.ActiveApps, u.Apps-u.ActiveApps, formatAmounts(u.Allocated), formatAmounts(u.Pending),
			formatAmounts(u.Limit), formatAmounts(u.AMUsed), formatAmounts(u.AMLimit))
	}
	if len(page.Queues) > 1 {
		s.row()
		listQueueRows(s, page.Queues[1:], nil)
	}
}

// listQueueRows adds a last column if it is given a function for it.
func listQueueRows(s *sheet, queues []status.Queue, last func(*status.Queue) string) {
	anyLent := slices.ContainsFunc(queues, func(q status.Queue) bool { return q.Lent != nil })
	row := func(lent, extra string, cells ...any) {
		if anyLent {
			cells = append(cells, lent)
		}
		if last != nil {
			cells = append(cells, extra)
		}
		s.row(cells...)
	}
	row("LENT", "USE", "QUEUE", "APPS", "WAITING", "ALLOCATED", "GUARANTEE", "MAXIMUM", "BORROWED", "PENDING")
	for _, q := range queues {
		waiting, extra := 0, ""
		for _, apps := range q.Waiting {
			waiting += apps
		}
		if last != nil {
			extra = last(&q)
		}
		row(memoryOf(q.Lent), extra, q.Path, q.Apps, waiting, memoryOf(q.Allocated),
			memoryOf(q.Guarantee), memoryOf(q.Maximum), memoryOf(q.Borrowed), memoryOf(q.Pending))
	}
}

func memoryOf(amounts resource.Amounts) string { return formatMemory(amounts[resource.MemoryName]) }

// formatAmounts spells an amount as one word, such as 1.5G,2c. It leaves out other types' zeros.
func formatAmounts(amounts resource.Amounts) string {
	if amounts == nil {
		return ""
	}
	text := memoryOf(amounts)
	if vcores := amounts[resource.VCoresName]; vcores != 0 {
		text += fmt.Sprintf(",%dc", vcores)
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if name != resource.MemoryName && name != resource.VCoresName && amounts[name] != 0 {
			text += fmt.Sprintf(",%s=%d", name, amounts[name])
		}
	}
	return text
}
