package mirror

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/rmrest"
	"github.com/clew-project/clew/internal/observe/hadooprm"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// Live stands in place of a file's name for settings that were taken from Hadoop's figures.
const Live = "the ResourceManager's live figures"

// estimate stands there for settings that Hadoop does not show, and that no file gave.
const estimate = "an estimate: only the queue file has the real value"

// readQueues returns the queue file if Hadoop's figures bear it out, and otherwise a configuration made from them.
func (b *builder) readQueues(settings *hadooprm.Settings) (result *queueconf.Result, err error) {
	b.queues, b.leaves = map[string]*rmrest.Queue{}, map[string]string{}
	for path, q := range b.Scheduler.All() {
		b.queues[path] = q
		if q.IsLeaf() {
			b.leaves[q.Name()] = path
		}
	}
	site := b.siteFor(settings.Site)
	var file *queueconf.Result
	if settings.Queues != nil {
		file, err = queueconf.Parse(site, *settings.Queues)
		if err != nil {
			b.unseen("The queue file, which cannot be used: %v.", err)
		}
	}
	hasWindows := file != nil && file.Scheduler.Timetable != nil
	if hasWindows {
		file = file.During(0)
	}
	b.hasQueueFile = file != nil
	var differences []string
	switch b.Scheduler.Type {
	case "capacityScheduler":
		result, differences, err = b.capacityQueues(site, file)
	case "fairScheduler":
		result, differences, err = b.fairQueues(site, file)
	case "fifoScheduler":
		b.reading.Queues = "The FIFO scheduler has no queue file."
		return queueconf.Parse(site, queueconf.Files{})
	default:
		return nil, fmt.Errorf("the ResourceManager's scheduler is %q, which clew cannot read", b.Scheduler.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read Hadoop's queues: %w", err)
	}
	b.reading.Queues = describeOrigin(file, differences)
	if hasWindows {
		b.reading.Queues += " The file's windows have no effect: Hadoop does not apply them."
	}
	result = result.During(0)
	for _, q := range pathsOf(result.Scheduler) {
		q.MaxPerApp, q.MaxWaitMs = resource.Vector{}, 0 // Hadoop does not honour clew's own keys
	}
	return result, nil
}

// siteFor returns the site with the scheduler that Hadoop runs, and the resource types that its nodes have.
func (b *builder) siteFor(site *conf.Config) *conf.Config {
	site = site.Clone()
	site.Set(queueconf.ClassKey, b.Scheduler.Type)
	const typesKey = "yarn.resource-types"
	names := site.Strings(typesKey, "")
	for i := range b.Nodes {
		for _, amount := range b.Nodes[i].TotalResource.ResourceInformations.ResourceInformation {
			builtIn := amount.Name == resource.MemoryName || amount.Name == resource.VCoresName
			if !builtIn && !slices.Contains(names, amount.Name) {
				names = append(names, amount.Name)
				site.Set(typesKey, strings.Join(names, ","))
				site.Set(typesKey+"."+amount.Name+".units", amount.Units)
			}
		}
	}
	return site
}

func describeOrigin(file *queueconf.Result, differences []string) string {
	const most = 5
	switch {
	case file == nil:
		return "There is no queue file that can be used, so the queues' settings are " + Live + "."
	case len(differences) == 0:
		return "The queues' settings are from " + file.Files.Main + "."
	case len(differences) > most:
		differences = append(differences[:most:most], fmt.Sprintf("%d more", len(differences)-most))
	}
	return fmt.Sprintf("%s disagrees with %s, so those are used for %s.",
		file.Files.Main, Live, strings.Join(differences, ", "))
}

// pathsOf returns the configured queues.
func pathsOf(config *scheduler.Config) map[string]*scheduler.QueueConfig {
	queues := map[string]*scheduler.QueueConfig{}
	var add func(path string, q *scheduler.QueueConfig)
	add = func(path string, q *scheduler.QueueConfig) {
		queues[path] = q
		for _, child := range q.Children {
			add(path+"."+child.Name, child)
		}
	}
	add("root", config.Root)
	return queues
}

// filedQueue returns what a file makes of one of Hadoop's queues, or nil if it has no place for it.
func filedQueue(
	file *queueconf.Result, configured map[string]*scheduler.QueueConfig, path string, leaf bool,
) *scheduler.QueueConfig {
	q := configured[path]
	if q == nil && file.Scheduler.DynamicQueue != nil {
		return file.Scheduler.DynamicQueue(path, leaf)
	}
	if q == nil || leaf != (!q.Parent && !q.ManagedParent && len(q.Children) == 0) {
		return nil
	}
	return q
}

// citeLive has explanations cite the live figures, and no line of a file, for the settings that were taken from them.
func citeLive(result *queueconf.Result, isLive func(scheduler.Source) bool) {
	source := result.Scheduler.Source
	result.Scheduler.Source = func(setting scheduler.Setting, queue, partition, user string) scheduler.Source {
		at := source(setting, queue, partition, user)
		if at.File == Live || isLive(at) {
			at.File, at.Line = Live, 0
		}
		return at
	}
}
