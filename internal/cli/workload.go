package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// workloadFlags say which of a trace's applications follow which, and how many there are to be.
type workloadFlags struct {
	chains         string
	loads, tenants []string
}

func (f *workloadFlags) addWorkload(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.chains, "chains", "",
		"the links between jobs to follow, `all|named|off`; named leaves out those inferred from times (default all)")
	cmd.Flags().StringArrayVar(&f.loads, "load", nil,
		"play so many times the applications, of all queues or of one: `[QUEUE=]FACTOR`")
	cmd.Flags().StringArrayVar(&f.tenants, "tenant", nil,
		"add a tenant in queue NEW with the applications of queue OLD: `NEW=OLD[:FACTOR]`")
}

// prepare returns the trace with its chains, and puts the growth in the options.
func (f *workloadFlags) prepare(t trace.Trace, queues *queueconf.Result, options *replay.Options) (trace.Trace, error) {
	chains := cmp.Or(strings.ToLower(f.chains), "all")
	switch {
	case !slices.Contains([]string{"all", "named", "off"}, chains):
		return t, usageError("--chains is all, named or off, not %q", f.chains)
	case chains == "off" && options.SLAs.HasChains():
		return t, usageError("%s has an SLA on a chain, which cannot be judged with --chains off", options.SLAs.Name)
	}
	var err error
	options.Growth, err = f.growth()
	switch {
	case err != nil:
	case chains != "off":
		t, err = replay.Link(t, queues, options.SLAs, chains == "all")
	case options.Growth != nil:
		t, err = trace.Keep(t)
	}
	if err != nil {
		return t, err
	}
	return t, options.Growth.Check(t)
}

// growth returns nil for the recorded load.
func (f *workloadFlags) growth() (*replay.Growth, error) {
	if f.loads == nil && f.tenants == nil {
		return nil, nil
	}
	g, given := &replay.Growth{Load: 1}, map[string]bool{}
	for _, text := range f.loads {
		queue, factor, ofOne := strings.Cut(text, "=")
		if !ofOne {
			queue, factor = "", text
		}
		queue = strings.TrimSpace(queue)
		load, ok := parseLoad(factor)
		switch {
		case !ok || ofOne && queue == "":
			return nil, usageError("--load is a factor from 0 to %d, such as 1.3 or etl=1.3, not %q", replay.MaxLoad, text)
		case given[queue]:
			return nil, usageError("--load is given twice for %s", cmp.Or(queue, "all queues"))
		case ofOne:
			g.Queues = append(g.Queues, replay.QueueLoad{Queue: queue, Load: load})
		default:
			g.Load = load
		}
		given[queue] = true
	}
	for _, text := range f.tenants {
		queue, model, _ := strings.Cut(human.Clean(text), "=")
		like, factor, _ := strings.Cut(model, ":")
		load, ok := parseLoad(cmp.Or(factor, "1"))
		isTaken := func(other replay.Tenant) bool { return other.Queue == queue }
		switch {
		case !ok || queue == "" || like == "" || queue == like:
			return nil, usageError("--tenant is a new queue and its model, such as ml=etl or ml=etl:0.5, not %q", text)
		case slices.ContainsFunc(g.Tenants, isTaken):
			return nil, usageError("--tenant is given twice for %s", queue)
		}
		g.Tenants = append(g.Tenants, replay.Tenant{Queue: queue, Like: like, Load: load})
	}
	return g, nil
}

func parseLoad(text string) (load float64, ok bool) {
	load, err := human.LikelyPoint.Number(text)
	return load, err == nil && load <= replay.MaxLoad
}
