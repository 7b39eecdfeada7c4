package resourcemanager

import (
	"strings"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/record/driver"
)

// logEvents logs the turns in the life of applications and nodes. Containers are too many.
func (rm *ResourceManager) logEvents(v *driver.View, events []cluster.Event) {
	for i := range events {
		switch e := &events[i]; e.Kind {
		case cluster.AppSubmitted:
			rm.log.Info("application accepted",
				"id", e.App.ID, "user", e.App.User, "queue", e.Queue, "name", e.App.Name)
		case cluster.AppEnded:
			rm.log.Info(
				"application ended",
				"id",
				e.App.ID,
				"state",
				e.Report.State,
				"status",
				e.Report.FinalStatus,
				"diagnostics",
				firstLine(e.Report.Diagnostics),
			)
		case cluster.AttemptEnded:
			t := e.Report.Attempt()
			if t.State == cluster.AttemptFailed {
				rm.log.Info("attempt failed", "id", t.ID, "diagnostics", firstLine(t.Diagnostics))
			}
		case cluster.NodeChanged:
			rm.log.Info(
				"node",
				"id",
				e.Node.ID,
				"state",
				e.Node.State,
				"total",
				rm.settings.types.Format(e.Node.Total),
				"rack",
				e.Node.Rack,
			)
		case cluster.NodeTroubled:
			if e.Node.Trouble == nil {
				rm.log.Info("a node that failed launches is in good standing again", "id", e.Node.ID)
			} else {
				rm.log.Warn("a node fails launches", "id", e.Node.ID, "report", why.NodeHealth(e.Node))
			}
		case cluster.QueuesConfigured:
			rm.log.Info("queues reconfigured")
		case cluster.WindowsChanged:
			config := v.Scheduler().Config()
			if config.Timetable != nil { // the same batch may have replaced it
				rm.log.Info("windows changed", "now", why.WindowsSentence(config, e.AtMs))
			}
		}
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line[:min(len(line), 500)]
}
