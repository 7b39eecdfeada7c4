package cli

import (
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/waste"
	"github.com/clew-project/clew/internal/web/status"
)

const estimateLegend = "~ marks an estimate: Hadoop's NodeManager reports one sum, which is shared out by container size."

// aboutIf returns the mark of an estimate.
func aboutIf(estimated bool) string {
	if estimated {
		return "~"
	}
	return ""
}

func formatPart(part, whole float64) string {
	if whole == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f%%", 100*part/whole)
}

func describeSum(sum waste.Sum) string {
	return fmt.Sprintf("%s%s of the %s asked for (%s)", aboutIf(sum.Estimated), human.Work(sum.UsedMBSeconds),
		human.Work(sum.AskedMBSeconds), formatPart(sum.UsedMBSeconds, sum.AskedMBSeconds))
}

func (d *appDetail) takeUse(page *status.AppPage) {
	d.Use, d.ContainerUse = page.Use, map[string]*status.ContainerUse{}
	for _, k := range page.Running {
		if k.Use != nil {
			d.ContainerUse[k.ID.String()] = k.Use
		}
	}
}

func describeUse(s *sheet, use *status.Use) {
	if use == nil {
		return
	}
	if use.Now != nil {
		now, _ := describeContainerUse(use.Now)
		s.field("Uses", now)
	}
	if use.AskedMBSeconds > 0 {
		s.field("Used", describeSum(use.Sum))
	}
	if use.Estimated || use.Now != nil && use.Now.Estimated {
		s.field("", estimateLegend)
	}
}

func describeContainerUse(use *status.ContainerUse) (now, peak string) {
	if use == nil {
		return "", ""
	}
	now = fmt.Sprintf("%s%s, %.1f vcores", aboutIf(use.Estimated), formatMemory(use.MemoryMB), use.VCores)
	return now, formatKnownMemory(use.PeakMB)
}

func formatKnownMemory(mb int64) string {
	if mb == 0 {
		return ""
	}
	return formatMemory(mb)
}

func listSizes(s *sheet, use *status.Use) {
	if use == nil || len(use.Sizes) == 0 {
		return
	}
	s.row()
	s.row("ROLE", "CONTAINERS", "UNMEASURED", "ASKED", "PEAK", "MEAN", "VCORES", "MEAN-VCORES")
	for _, size := range use.Sizes {
		var mean, meanVCores string
		if size.Ms > 0 {
			mean = aboutIf(size.Estimated) + formatMemory(size.MeanMB)
			meanVCores = fmt.Sprintf("%s%.2f", aboutIf(size.Estimated), size.MeanVCores)
		}
		s.row(size.Role, size.Containers, size.Unmeasured, formatKnownMemory(size.MemoryMB),
			formatKnownMemory(size.PeakMB), mean, size.VCores, meanVCores)
	}
}
