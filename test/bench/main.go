//go:build linux

// Command bench measures clew and Hadoop side by side. docs/reference/performance.md describes the method.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/test/rig"
)

var (
	caseNames   = flag.String("cases", "headline", "headline, all, lending, or names separated by commas")
	sideNames   = flag.String("sides", "", "some of clew, default, tuned, batched, off and doubled, separated by commas (default: all that a case has; fewer in the headline set)")
	write       = flag.Bool("write", false, "replace the measured cases' rows in docs/reference/performance.md")
	warmUpTime  = flag.Duration("warm-up", 4*time.Second, "how long a load runs before it is measured")
	compileTime = flag.Duration("jvm-warm-up", 20*time.Second, "how much longer it runs first against Hadoop")
	measureTime = flag.Duration("measure", 8*time.Second, "how long a load is measured")
	repeats     = flag.Int("repeats", 3, "how many runs a median is taken from")
	runs        = flag.Int("runs", 0, "how often each case is run, for a median (default: 3 for a case in the leading table, else 1)")
	perfFile    = flag.String("perf", "", "record the ResourceManager with perf, over the measured time, into this `file`")
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == taskCommand {
		if err := runTask(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, "task:", err)
			os.Exit(1)
		}
		return
	}
	flag.Usage = usage
	flag.Parse()
	plan, err := choose(*caseNames, *sideNames)
	if err == nil && (*repeats < 1 || *scale <= 0 || *runs < 0 || flag.NArg() > 0) {
		err = errors.New("-repeats, -runs and -scale must be positive, and there are no arguments but flags")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	rig.Enter(needs(plan)...)
	// Idle threads that spin, and collections, would take time from the daemon that is being measured.
	runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2))
	debug.SetGCPercent(800)
	var failures error
	var table, head string
	for _, r := range plan {
		measured, err := r.run()
		rows := r.layout().rows(measured.medians(), r.benchCase)
		if *write && err == nil {
			err = writeRows(r.benchCase, rows, measured)
		}
		if head != r.layout().head {
			head = r.layout().head
			table += "\n" + head
		}
		table, failures = table+rows, errors.Join(failures, err)
	}
	fmt.Print(table)
	if failures != nil {
		fmt.Fprintln(os.Stderr, failures)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: go run ./test/bench [flags]")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "Cases (* is in the headline set):")
	for _, c := range append(allCases(), lendingCases()...) {
		mark := " "
		if c.headline != nil {
			mark = "*"
		}
		fmt.Fprintf(os.Stderr, "%s %-15s %s\n", mark, c.name, c.about)
	}
}

// A run is a case with the sides chosen for it.
type run struct {
	benchCase
	sides []side
}

func choose(caseNames, sideNames string) (plan []run, err error) {
	wanted := allSides
	if sideNames != "" {
		wanted = nil
		for name := range strings.SplitSeq(sideNames, ",") {
			if wanted = append(wanted, side(name)); !slices.Contains(allSides, side(name)) {
				return nil, fmt.Errorf("no side is named %q; there are %v", name, allSides)
			}
		}
	}
	for name := range strings.SplitSeq(caseNames, ",") {
		found := false
		for _, c := range append(allCases(), lendingCases()...) {
			if name == c.name || name == c.layout().set || name == "headline" && c.headline != nil {
				found = true
				plan = append(plan, run{c, slices.DeleteFunc(slices.Clone(wanted), func(s side) bool {
					return c.configs[s].RM == "" || name == "headline" && !slices.Contains(c.headline, s)
				})})
			}
		}
		if !found {
			return nil, fmt.Errorf("no case is named %q; -help lists them", name)
		}
	}
	return plan, nil
}

func needs(plan []run) []rig.Need {
	needs := []rig.Need{rig.ClewBinary, rig.HadoopDist}
	if slices.ContainsFunc(plan, func(r run) bool { return strings.Contains(r.name, "spark") }) {
		needs = append(needs, rig.SparkDist)
	}
	if slices.ContainsFunc(plan, func(r run) bool { return r.name == "failover" }) {
		needs = append(needs, rig.EtcdDist)
	}
	return needs
}

// run measures each side in turn, and then again, so that a slow spell of the machine falls on all of them. Unless
// -runs is given, only the sides that the leading table quotes are run again.
func (r run) run() (measured repeated, failures error) {
	measured = repeated{}
	count := 1
	if r.leads() {
		count = leadingRuns
	}
	for round := range cmp.Or(*runs, count) {
		for _, s := range r.sides {
			if round > 0 && *runs == 0 && !measured.isQuoted(r.name, s) {
				continue
			}
			figures, err := r.runSide(s)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", r.name, s, err))
				continue
			}
			measured[s] = append(measured[s], figures)
		}
	}
	return measured, failures
}

func (r run) runSide(s side) ([]figure, error) {
	start := time.Now()
	figures, err := r.measure(r.configs[s])
	fmt.Fprintf(os.Stderr, "%s, %s (%.0f s)", r.name, s, time.Since(start).Seconds())
	if err != nil {
		fmt.Fprintln(os.Stderr, ": failed")
		return nil, err
	}
	for _, f := range figures {
		fmt.Fprintf(os.Stderr, "; %s: %s", f.measure, formatNumber(f.value))
	}
	fmt.Fprintln(os.Stderr)
	return figures, nil
}

// profile starts perf on a daemon, if asked to, and returns what ends it.
func profile(d *rig.Daemon) (stop func()) {
	if *perfFile == "" {
		return func() {}
	}
	perf := exec.Command("perf", "record", "--quiet", "-g", "-o", *perfFile, "-p", fmt.Sprint(d.PID()))
	perf.Stderr = os.Stderr
	if err := perf.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		return func() {}
	}
	return func() {
		_ = perf.Process.Signal(os.Interrupt)
		_ = perf.Wait() // It reports its own failures, and dies of the signal.
	}
}
