//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/clew-project/clew/test/rig"
)

const residentMeasure = "RM resident memory, MB"

func megabytes(bytes int) float64 { return float64(bytes) / (1 << 20) }

func memoryFigures(daemon string, u rig.Usage) []figure {
	return []figure{
		{measure: daemon + " resident memory, MB", value: megabytes(u.ResidentBytes)},
		{measure: "of that, not pages of files, MB", value: megabytes(u.AnonymousBytes)},
	}
}

const largestSmallHeapMB = 512

// onSmallestHeap gives Hadoop's daemons a heap of firstMB, and half as much again until the measurement succeeds.
func onSmallestHeap(firstMB int, measure measurer) measurer {
	return func(config rig.Config) (figures []figure, err error) {
		if config.RM == rig.Clew && !slices.Contains(config.NMs, rig.Hadoop) {
			figures, err = measure(config)
			return append(figures, figure{"heap limit, MB", 0, neither}), err
		}
		for heapMB := firstMB; heapMB <= largestSmallHeapMB; heapMB += heapMB / 2 {
			config.JavaOptions = append(strings.Fields(rig.QuickJVM), fmt.Sprintf("-Xmx%dm", heapMB), "-XX:+ExitOnOutOfMemoryError")
			if figures, err = measure(config); err == nil {
				return append(figures, figure{"heap limit, MB", float64(heapMB), neither}), nil
			}
			fmt.Fprintf(os.Stderr, "a heap of %d MB is too small: %.100s\n", heapMB, err)
		}
		return nil, err
	}
}

// idleMemory measures both daemons once they have been left alone for the warm-up time.
func idleMemory(config rig.Config) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		time.Sleep(*warmUpTime)
		rm, err1 := c.RM.Usage()
		nm, err2 := c.NMs[0].Usage()
		return append(memoryFigures("RM", rm), memoryFigures("NM", nm)...), errors.Join(err1, err2)
	})
}

// steadyMemory measures the ResourceManager at the steady rate.
func steadyMemory(config rig.Config) ([]figure, error) {
	return withLoad(config, steady, func(c *rig.Cluster, l *load) ([]figure, error) {
		if err := l.wait(warmUp(config.RM)); err != nil {
			return nil, err
		}
		seen, err := observeSteady(c, l)
		return memoryFigures("RM", seen.rm), err
	})
}

const heldContainers = 50

// nodeMemory measures a NodeManager that runs containers, alone and with the processes that it keeps beside each one.
func nodeMemory(config rig.Config) ([]figure, error) {
	return withTenant(config, heldContainers, func(c *rig.Cluster, t *tenant) ([]figure, error) {
		pipe, err1 := newPipe()
		hold, err2 := newPipe()
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		defer pipe.Close()
		defer hold.Close() // which ends the containers, even if their NodeManager has died
		t.then = "; exec cat " + hold.Name()
		for range heldContainers {
			if _, err := t.run(pipe); err != nil {
				return nil, err
			}
		}
		time.Sleep(*warmUpTime)
		nm, err1 := c.NMs[0].Usage()
		wrappers, err2 := wrapperBytes(c.NMs[0].PID())
		return append(memoryFigures("NM", nm),
			figure{measure: "resident with the containers' wrappers, MB", value: megabytes(nm.ResidentBytes + wrappers)}), errors.Join(err1, err2)
	})
}

// wrapperBytes sums the proportional memory of the processes that stand between a NodeManager and its containers' commands.
func wrapperBytes(nodePID int) (total int, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	parents, wrappers := map[int]int{}, map[int]bool{}
	var ends []int
	for _, p := range all {
		if stat, err := p.Stat(); err == nil { // one that has just ended is no wrapper
			if parents[p.PID] = stat.PPID; stat.Comm == "cat" {
				ends = append(ends, stat.PPID)
			}
		}
	}
	for _, pid := range ends {
		for ; pid > 1 && pid != nodePID; pid = parents[pid] {
			wrappers[pid] = true
		}
	}
	for _, p := range all {
		if wrappers[p.PID] {
			maps, mapsErr := p.ProcSMapsRollup()
			total, err = total+int(maps.Pss), errors.Join(err, mapsErr)
		}
	}
	if len(ends) != heldContainers {
		return 0, fmt.Errorf("%d of %d containers are running", len(ends), heldContainers)
	}
	return total, err
}
