//go:build linux

package main

import "github.com/clew-project/clew/test/rig"

// reportingCost measures one load with the nodes' reports of use off and on. The windows come in the order off, on, on,
// off, so that a drift in the machine's speed falls on both alike.
func reportingCost(config rig.Config) ([]figure, error) {
	return withLoad(config, saturated, func(c *rig.Cluster, l *load) ([]figure, error) {
		if err := l.wait(warmUp(config.RM)); err != nil {
			return nil, err
		}
		sums := map[bool]*window{false: {}, true: {}}
		for range *repeats {
			for _, isOn := range []bool{false, true, true, false} {
				l.reportsUse.Store(isOn)
				seen, err := observe(c, l)
				if err != nil {
					return nil, err
				}
				sum := sums[isOn]
				sum.containers += seen.containers
				sum.length += seen.length
				sum.rmCPU += seen.rmCPU
			}
		}
		off, on := sums[false], sums[true]
		return []figure{
			{"containers/s with no use reported", off.rate(), neither},
			{"containers/s with it", on.rate(), neither},
			{"RM CPU per container with no use reported, µs", off.rmMicroseconds(), neither},
			{"RM CPU per container with it, µs", on.rmMicroseconds(), neither},
		}, nil
	})
}
