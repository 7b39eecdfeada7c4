package status

import (
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/waste"
)

// Use is what an application has asked for and used, in all and for each size of container.
type Use struct {
	waste.Sum
	Sizes []waste.Size `json:"sizes"`
	// Now is for all its live containers together, and has no peak.
	Now *ContainerUse `json:"now,omitempty"`
}

// ContainerUse is what is in use at present.
type ContainerUse struct {
	MemoryMB int64   `json:"memoryMB"`
	PeakMB   int64   `json:"peakMB,omitempty"`
	VCores   float32 `json:"vcores"`
	// Estimated says that it is a share of the sum that a node of Hadoop's reports.
	Estimated bool `json:"estimated,omitempty"`
}

// useOf returns nil if no node has reported any.
func useOf(v *driver.View, app *cluster.AppReport) *Use {
	use := &Use{Sizes: []waste.Size{}}
	if v.Reading == nil { // The containers of a view of Hadoop's only stand in for totals.
		use.Sizes = waste.SizesOf(app, v.AppUse(app.Submission.ID))
		use.Sum = waste.Total(use.Sizes)
	}
	now := v.PresentUse(app.Submission.ID)
	if now.MemoryMB > 0 {
		use.Now = &ContainerUse{MemoryMB: now.MemoryMB, VCores: float32(now.Cores), Estimated: now.Estimated}
	}
	if use.Now == nil && use.AskedMBSeconds == 0 {
		return nil
	}
	return use
}

// usesOf has nil for each container whose use is unknown.
func usesOf(v *driver.View, app ids.App, containers []cluster.Container) []*ContainerUse {
	uses := make([]*ContainerUse, len(containers))
	for i := range containers {
		use := v.ContainerUseOf(containers[i].ID(app))
		if use.Measured() || use.Estimated {
			uses[i] = &ContainerUse{int64(use.MemoryMB), int64(use.PeakMB), use.Cores, use.Estimated}
		}
	}
	return uses
}
