package nodemanager

import (
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func (s *webServer) describeLending() object {
	word, f := s.lender.currentWord(), s.figures()
	info := object{
		"state":           word.GetState().String(),
		"reason":          word.GetReason(),
		"extraContainers": f.extra,
		"lentMB":          f.lent[resource.Memory],
		"evicted":         f.evicted,
		"promoted":        f.promoted,
	}
	if word.MemoryMb != nil {
		info["realMemoryMB"], info["usedMB"] = word.GetMemoryMb(), word.GetUsedMb()
	}
	return info
}

func describeContainerUse(used *yarnpb.ContainerUse) object {
	return object{
		"memoryMB":        used.GetMemoryMb(),
		"peakMemoryMB":    used.GetPeakMemoryMb(),
		"memoryMBSeconds": used.GetMemoryMbSeconds(),
		"cpuMs":           used.GetCpuMs(),
		"measuredMs":      used.GetMeasuredMs(),
	}
}

// lendingSentences are for the node's page.
func (s *webServer) lendingSentences() string {
	word, f := s.lender.currentWord(), s.figures()
	text := fmt.Sprintf("Containers really use %s of memory. ", formatMB(f.heldBytes))
	if f.extra > 0 {
		text += fmt.Sprintf("Lent: %s, to %s. ", s.types.Format(f.lent), human.Plural(f.extra, "extra container"))
	}
	if word.GetState() == yarnpb.LendingState_LENDS {
		return text + "The node is able to lend idle memory."
	}
	return text + "The node takes no extra containers, since " + word.GetReason() + "."
}

// useNote ends a container's line on the node's page.
func useNote(c *container, now containerInfo) (note string) {
	if now.extra() {
		note = ", on lent memory"
	}
	used := c.meter.read()
	if used.Samples > 0 {
		note += fmt.Sprintf(", uses %s, at most %s", formatMB(used.Bytes), formatMB(used.PeakBytes))
	}
	return note
}

func (f *figures) writeLending(out *promtext.Writer, word *yarnpb.NodeLending) {
	out.Gauge("clew_nm_held_memory_bytes", "Memory of containers that cannot be dropped.").Sample(float64(f.heldBytes))
	out.Counter("clew_nm_cpu_seconds_total", "Processor time of containers.").Sample(f.cpu.Seconds())
	out.Gauge("clew_nm_lending", "1 for the state that says whether the node takes extra containers, or why not.")
	for state := range yarnpb.LendingState(len(yarnpb.LendingState_name)) {
		out.Sample(promtext.OneIf(state == word.GetState()), "state", strings.ToLower(state.String()))
	}
	out.Gauge("clew_nm_real_memory_bytes", "Real memory for all containers, or 0 on a node that cannot lend.").
		Sample(float64(word.GetMemoryMb() << 20))
	out.Gauge("clew_nm_extra_containers", "Containers on lent memory.").Sample(float64(f.extra))
	out.Gauge("clew_nm_lent_memory_bytes", "What those were granted.").Sample(float64(f.lent[resource.Memory] << 20))
	out.Counter("clew_nm_evictions_total", "Extra containers evicted or refused.").Sample(float64(f.evicted))
	out.Counter("clew_nm_promotions_total", "Extra containers made regular.").Sample(float64(f.promoted))
}
