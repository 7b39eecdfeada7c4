package nodemanager

import (
	"maps"
	"math"
	"net/http"
	"time"

	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/jmx"
	"github.com/clew-project/clew/internal/node/disks"
)

// figures are what /jmx and /metrics are made of.
type figures struct {
	counts
	usage             utilization
	allocated, total  resource.Vector
	running, starting int // containers
	apps              int
	extra             int             // of those containers
	lent              resource.Vector // to them, which is not part of allocated
	heldBytes         int64
}

func (s *webServer) figures() figures {
	f := figures{counts: s.tally.read(), usage: s.monitor.latest(), heldBytes: s.containers.heldBytes()}
	_, f.total = s.containers.room()
	for _, c := range s.containers.running() {
		now := s.containers.info(c)
		if now.extra() {
			f.extra++
			f.lent = f.lent.Add(now.size)
		} else {
			f.allocated = f.allocated.Add(now.size)
		}
		if c.process.Load() != nil {
			f.running++
		} else {
			f.starting++
		}
	}
	for _, app := range s.apps.all() {
		if !app.finished() {
			f.apps++
		}
	}
	return f
}

func badDirs(set *disks.Set) int { return len(set.All) - len(set.Good()) }

func (s *webServer) getBeans(w http.ResponseWriter, r *http.Request) error {
	query, err := jmx.ParseQuery("NodeManager", r.URL.Query())
	if err != nil {
		return statusError{http.StatusBadRequest, err}
	}
	answer, err := query.Answer(maps.All(map[string]func(jmx.Bean){"NodeManagerMetrics": s.fillBean}))
	if err != nil {
		return statusError{http.StatusNotFound, err}
	}
	writeJSON(w, http.StatusOK, answer)
	return nil
}

// fillBean rounds as Hadoop does: what is allocated up, and the rest down.
func (s *webServer) fillBean(b jmx.Bean) {
	const mbPerGB = 1024
	f := s.figures()
	free := f.total.Sub(f.allocated)
	maps.Copy(b, jmx.Bean{
		"ContainersLaunched":                f.launched,
		"ContainersCompleted":               f.completed,
		"ContainersFailed":                  f.failed,
		"ContainersKilled":                  f.killed,
		"ContainersIniting":                 f.starting,
		"ContainersRunning":                 f.running,
		"RunningOpportunisticContainers":    f.extra,
		"AllocatedOpportunisticGB":          math.Ceil(float64(f.lent[resource.Memory]) / mbPerGB),
		"AllocatedOpportunisticVCores":      f.lent[resource.VCores],
		"ApplicationsRunning":               f.apps,
		"AllocatedContainers":               f.starting + f.running - f.extra,
		"AllocatedGB":                       math.Ceil(float64(f.allocated[resource.Memory]) / mbPerGB),
		"AllocatedVCores":                   f.allocated[resource.VCores],
		"AvailableGB":                       math.Floor(float64(free[resource.Memory]) / mbPerGB),
		"AvailableVCores":                   free[resource.VCores],
		"ContainerLaunchDurationNumOps":     f.started,
		"ContainerLaunchDurationAvgTime":    meanMs(f.launching, f.started),
		"LocalizationDurationMillisNumOps":  f.localized,
		"LocalizationDurationMillisAvgTime": meanMs(f.localizing, f.localized),
		"LocalizedCacheHitBytes":            f.cached.bytes,
		"LocalizedCacheMissBytes":           f.fetched.bytes,
		"LocalizedCacheHitBytesRatio":       100 * f.cached.bytes / max(f.cached.bytes+f.fetched.bytes, 1),
		"LocalizedCacheHitFiles":            f.cached.files,
		"LocalizedCacheMissFiles":           f.fetched.files,
		"LocalizedCacheHitFilesRatio":       100 * f.cached.files / max(f.cached.files+f.fetched.files, 1),
		"BadLocalDirs":                      badDirs(s.localDirs),
		"BadLogDirs":                        badDirs(s.logDirs),
		"GoodLocalDirsDiskUtilizationPerc":  s.localDirs.UsedPercent(),
		"GoodLogDirsDiskUtilizationPerc":    s.logDirs.UsedPercent(),
		"ContainerUsedMemGB":                f.usage.containers.GetPmem() / mbPerGB,
		"ContainerUsedVMemGB":               f.usage.containers.GetVmem() / mbPerGB,
		"ContainerCpuUtilization":           f.usage.containers.GetCpu(),
		"NodeUsedMemGB":                     f.usage.node.GetPmem() / mbPerGB,
		"NodeUsedVMemGB":                    f.usage.node.GetVmem() / mbPerGB,
		"NodeCpuUtilization":                f.usage.node.GetCpu(),
	})
}

func meanMs(total time.Duration, count int64) float64 {
	return total.Seconds() * 1000 / float64(max(count, 1))
}

func (s *webServer) getMetrics(w http.ResponseWriter, _ *http.Request) error {
	f := s.figures()
	out := &promtext.Writer{}
	out.Gauge("clew_build_info", "The version that runs.").Sample(1, "version", s.Version)
	out.Process()
	out.Gauge("clew_nm_healthy", "1 unless the health script or the disks say otherwise.").
		Sample(promtext.OneIf(s.health.Current().Healthy))
	out.Gauge("clew_nm_applications", "Unfinished applications that have run here.").Sample(float64(f.apps))
	f.writeContainers(out)
	f.writeResources(out, s.types)
	f.writeLending(out, s.lender.currentWord())
	f.writeLocalization(out)
	sets := []*disks.Set{s.localDirs, s.logDirs}
	out.Gauge("clew_nm_bad_dirs", "Directories that are full or have failed.")
	for _, set := range sets {
		out.Sample(float64(badDirs(set)), "kind", set.Name)
	}
	out.Gauge("clew_nm_good_dirs_used_ratio", "How full the disks of the good directories are.")
	for _, set := range sets {
		out.Sample(float64(set.UsedPercent())/100, "kind", set.Name)
	}
	w.Header().Set("Content-Type", promtext.ContentType)
	_, _ = w.Write(out.Bytes()) // A caller who has left needs no answer.
	return nil
}

func (f *figures) writeContainers(out *promtext.Writer) {
	out.Gauge("clew_nm_containers", "Containers that have not ended.")
	out.Sample(float64(f.starting), "state", "starting")
	out.Sample(float64(f.running), "state", "running")
	out.Counter("clew_nm_containers_launched_total", "Containers taken on.").Sample(float64(f.launched))
	out.Counter("clew_nm_containers_ended_total", "Containers that have ended.")
	out.Sample(float64(f.completed), "outcome", "completed")
	out.Sample(float64(f.failed), "outcome", "failed")
	out.Sample(float64(f.killed), "outcome", "killed")
	out.Family("clew_nm_launch_seconds", "summary", "Time from a container's admission to its process.")
	out.Part("_sum", f.launching.Seconds())
	out.Part("_count", float64(f.started))
}

func (f *figures) writeResources(out *promtext.Writer, types resource.Types) {
	out.Gauge("clew_nm_capacity", "What the node offers, with memory in MB.")
	for i, t := range types {
		out.Sample(float64(f.total[i]), "resource", t.Name)
	}
	out.Gauge("clew_nm_allocated", "What its regular containers were granted, with memory in MB.")
	for i, t := range types {
		out.Sample(float64(f.allocated[i]), "resource", t.Name)
	}
	out.Gauge("clew_nm_used_memory_bytes", "Memory that the containers really use.").
		Sample(float64(int64(f.usage.containers.GetPmem()) << 20))
	out.Gauge("clew_nm_used_vcores", "Vcores that the containers really use.").
		Sample(float64(f.usage.containers.GetCpu()))
}

func (f *figures) writeLocalization(out *promtext.Writer) {
	out.Family("clew_nm_localization_seconds", "summary", "Time to make a container's files ready.")
	out.Part("_sum", f.localizing.Seconds())
	out.Part("_count", float64(f.localized))
	out.Counter("clew_nm_localized_bytes_total", "Bytes of containers' files.")
	out.Sample(float64(f.fetched.bytes), "source", "fetched")
	out.Sample(float64(f.cached.bytes), "source", "cache")
}
