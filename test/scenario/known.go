package scenario

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// A difference is how clew's outputs in one scenario depart from Hadoop's. The zero value is none.
type difference struct {
	// step is the first that differs, counted from 1. hadoop and clew are what only that side prints there.
	step         int
	hadoop, clew string
	// later is a checksum of the same for all later steps, in which the first difference has its consequences.
	later uint32
}

func (d *difference) add(step int, hadoop, clew string) {
	onlyHadoop, onlyClew := linesNotIn(hadoop, clew), linesNotIn(clew, hadoop)
	if d.step == 0 {
		*d = difference{step: step, hadoop: onlyHadoop, clew: onlyClew}
		return
	}
	d.later = crc32.Update(d.later, crc32.IEEETable, fmt.Appendf(nil, "%d\n%s-\n%s", step, onlyHadoop, onlyClew))
}

func linesNotIn(output, other string) string {
	others := slices.Collect(strings.Lines(other))
	var only strings.Builder
	for line := range strings.Lines(output) {
		if !slices.Contains(others, line) {
			only.WriteString(line)
		}
	}
	return only.String()
}

func (d difference) String() string {
	if d.step == 0 {
		return "no difference\n"
	}
	return fmt.Sprintf("at step %d, with the checksum %#08x for later steps, clew alone prints\n%sand Hadoop alone\n%s",
		d.step, d.later, indent(d.clew), indent(d.hadoop))
}

// knownDifferences are what the scenarios of these seeds must show.
var knownDifferences = map[uint64]difference{
	// Hadoop's user limit has a rounding error.
	48: {
		step: 32, later: 0xdc1a4c83,
		hadoop: "j1 RUNNING user=dave queue=root.a containers=12 size=12g,12\n" +
			"j4 RUNNING user=bob queue=root.a containers=2 size=2g,2\n",
		clew: "j1 RUNNING user=dave queue=root.a containers=11 size=11g,11\n" +
			"j4 RUNNING user=bob queue=root.a containers=3 size=3g,3\n",
	},
	// Hadoop miscounts an application that waits for max-parallel-apps.
	118: {
		step: 25, later: 0x1a837340,
		hadoop: "j1 RUNNING user=dave queue=root.a containers=11 size=11g,11\n" +
			"j3 RUNNING user=alice queue=root.a containers=5 size=5g,5\n",
		clew: "j1 RUNNING user=dave queue=root.a containers=9 size=9g,9\n" +
			"j3 RUNNING user=alice queue=root.a containers=7 size=7g,7\n",
	},
	// The two grant the same tasks in two partitions in another order, so finish ends different ones as the oldest.
	184: {
		step:   47,
		hadoop: "j6 RUNNING user=carol queue=root.a.ab containers=2 size=2g,2\n",
		clew:   "j6 RUNNING user=carol queue=root.a.ab containers=3 size=3g,3\n",
	},
	// Hadoop miscounts an application that waits for max-parallel-apps.
	222: {
		step: 54, later: 0x2b9cb11f,
		hadoop: "root.a usedCapacity=0 absoluteUsedCapacity=0 resourcesUsed=0m,0 numApplications=2\n",
		clew:   "root.a usedCapacity=0 absoluteUsedCapacity=0 resourcesUsed=0m,0 numApplications=1\n",
	},
	// clew serves a leaf within its guarantee while another queue waits for its pace.
	253: {
		step: 49, later: 0x4e73e230,
		hadoop: "j3 RUNNING user=carol queue=root.a.aa containers=16 size=16g,16\n" +
			"j8 ACCEPTED user=dave queue=root.b.ba containers=0 size=0g,0\n",
		clew: "j3 RUNNING user=carol queue=root.a.aa containers=15 size=15g,15\n" +
			"j8 RUNNING user=dave queue=root.b.ba containers=1 size=1g,1\n",
	},
	// Hadoop still counts the user of a killed application in the AM limit.
	292: {
		step: 34, later: 0x920cf529,
		hadoop: "j4 RUNNING user=alice queue=root.a containers=12 size=12g,12\n" +
			"j5 ACCEPTED user=alice queue=root.a containers=0 size=0g,0\n",
		clew: "j4 RUNNING user=alice queue=root.a containers=11 size=11g,11\n" +
			"j5 RUNNING user=alice queue=root.a containers=1 size=1g,1\n",
	},
}

// SeedsThatDiffer returns the seeds whose scenarios have a known difference from Hadoop.
func SeedsThatDiffer() []uint64 { return slices.Sorted(maps.Keys(knownDifferences)) }
