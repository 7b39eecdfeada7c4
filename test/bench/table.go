//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/clew-project/clew/test/rig"
)

// A figure is one measured value. Zero stands for one that a side does not have.
type figure struct {
	measure string
	value   float64
	want    direction
}

// A direction says which values are better.
type direction int

const (
	less direction = iota
	more
	neither
)

// results holds the figures of one case. Every side has the same measures in the same order.
type results map[side][]figure

// best returns the side whose first figure is best, or "" if none of them was measured.
func (r results) best(among ...side) (best side) {
	for _, s := range among {
		if r[s] != nil && (best == "" || advantage(r[s][0], r[best][0]) > 1) {
			best = s
		}
	}
	return best
}

// advantage is how many times better a is than b.
func advantage(a, b figure) float64 {
	if a.want == more {
		return a.value / b.value
	}
	return b.value / a.value
}

const tableHead = "| Case | Measure | clew | Hadoop, default | Hadoop, tuned | clew's advantage |\n|---|---|--:|--:|--:|--:|\n"

// A layout is one of the page's tables, and the set of cases that it shows.
type layout struct {
	section, set, head string
	cases              func() []benchCase
	rows               func(results, benchCase) string
}

func (c benchCase) layout() layout {
	if strings.HasPrefix(c.name, lendingPrefix) {
		return layout{"lending table", "lending", lendingHead, lendingCases, results.lendingRows}
	}
	return layout{"table", "all", tableHead, allCases, results.rows}
}

// rows returns a case's lines of the table. The advantage is over Hadoop's best value of each measure.
func (r results) rows(c benchCase) string {
	var out strings.Builder
	title := "`" + c.name + "`: " + c.about
	for i, f := range r[r.best(allSides...)] {
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s | %s |\n", title, f.measure,
			r.cell(clewSide, i), r.cell(defaultSide, i), r.cell(r.best(tunedSide, batchedSide), i), r.advantageCell(i))
		title = ""
	}
	return out.String()
}

func (r results) cell(s side, index int) string {
	if r[s] == nil || r[s][index].value == 0 {
		return ""
	}
	return formatNumber(r[s][index].value)
}

func (r results) advantageCell(index int) string {
	if r[clewSide] == nil || r[clewSide][index].want == neither {
		return ""
	}
	least := math.Inf(1)
	for s, figures := range r {
		if s != clewSide && figures[index].value != 0 {
			least = min(least, advantage(r[clewSide][index], figures[index]))
		}
	}
	if math.IsInf(least, 1) {
		return ""
	}
	return formatNumber(least) + "x"
}

// formatNumber keeps three significant digits, which is more than the runs agree on.
func formatNumber(value float64) string {
	if value <= 0 || math.IsInf(value, 0) {
		return fmt.Sprint(value)
	}
	decimals := 2 - int(math.Floor(math.Log10(value)))
	unit := math.Pow10(-decimals)
	return message.NewPrinter(language.English).Sprintf("%.*f", min(max(decimals, 0), 2), math.Round(value/unit)*unit)
}

// mergeRows returns table's rows with one case's rows replaced, and every case in the given order.
func mergeRows(table string, order []string, name, fresh string) string {
	rows, current := map[string]string{}, ""
	for line := range strings.Lines(table) {
		if title, ok := strings.CutPrefix(line, "| `"); ok {
			current, _, _ = strings.Cut(title, "`")
		}
		if strings.HasPrefix(line, "| ") {
			rows[current] += line
		}
	}
	rows[name] = fresh
	table = ""
	for _, name := range order {
		table += rows[name]
	}
	return table
}

// writeRows replaces one case's rows in docs/reference/performance.md.
func writeRows(c benchCase, rows string, measured repeated) error {
	path := filepath.Join(rig.ModuleDir(), "docs", "reference", "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	footer, err := describeMachine()
	if err != nil {
		return err
	}
	var order []string
	l := c.layout()
	for _, other := range l.cases() {
		order = append(order, other.name)
	}
	if l.set == "lending" {
		footer, _, _ = strings.Cut(footer, "Loads run")
	}
	text, err := rig.ReplaceSection(string(page), l.section, func(old string) string {
		return l.head + mergeRows(old, order, c.name, rows) + "\n" + footer
	})
	if err == nil {
		text, err = rig.ReplaceSection(text, "leading table", func(old string) string {
			return measured.mergeLeading(old, c.name)
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func describeMachine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, err1 := proc.CPUInfo()
	memory, err2 := proc.Meminfo()
	java, err3 := rig.Output(exec.Command(filepath.Join(rig.JavaHome(), "bin", "java"), "--version"))
	if err := errors.Join(err1, err2, err3); err != nil {
		return "", err
	}
	return fmt.Sprintf("Measured on %d cores of %s with %d GB, shared by the daemons and the load generator. %s; Hadoop %s on %s.\n"+
		"Loads run for %v before they are measured for %v; Hadoop gets %v more for its compiler.\n",
		runtime.NumCPU(), cpus[0].ModelName, (*memory.MemTotalBytes+1<<29)>>30, runtime.Version(), rig.HadoopVersion,
		strings.Join(strings.Fields(java)[:2], " "), *warmUpTime, *measureTime, *compileTime), nil
}
