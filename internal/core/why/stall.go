package why

import (
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Stall is one reason why containers that the scheduler has granted do no work.
type Stall struct {
	Code     string   `json:"code"`
	Count    int      `json:"count"`
	Sentence string   `json:"sentence"`
	Example  *Example `json:"example,omitempty"`
	Advice   string   `json:"advice,omitempty"`
}

const (
	// slowStartMs is how long a container may take from its grant to its process before that is worth a word.
	slowStartMs = 30_000
	// recentMs is how long failures count as going on, while some task runs.
	recentMs = 120_000
	// leastRepeats is how often something must happen to be happening over and over.
	leastRepeats = 3
	// waveMs is how long a node may take to evict all that one rise in its use calls for.
	waveMs = 10_000
)

// unstartedKinds are in the order of a container's phases.
var unstartedKinds = [...]struct{ code, clause, advice string }{
	cluster.Unfetched: {
		"not-collected", "granted and not collected by its master",
		"Its master has stopped calling the ResourceManager: read the master's log.",
	},
	cluster.Fetched: {
		"not-started", "granted and never started",
		"Its master has not started them: read the master's log, and check that it can reach the node.",
	},
	cluster.Running: {
		"localizing", "still being localised",
		"The node is still fetching the job's files, or waiting for room: " +
			"check the files' size and storage, and the node's log.",
	},
}

// explainStalls starts from the result of onSilentNodes.
func (r *Report) explainStalls(w *wording, silent []Stall) {
	if w.app.Outcome != "" {
		return
	}
	nowMs, ends := w.cluster.NowMs(), &w.app.Ends
	unstarted, runningTasks := w.cluster.Unstarted(w.app.Submission.ID, nowMs-slowStartMs)
	r.Stalls = silent
	refused := false
	for _, f := range r.Failures {
		goesOn := nowMs-f.group.LastMs < recentMs
		switch {
		case f.Code == cluster.FaultRefused && (goesOn || runningTasks == 0):
			refused = true
			r.Stalls = append(r.Stalls, Stall{Code: "refused", Count: f.Count, Sentence: f.Sentence})
		case f.Code == cluster.FaultEvicted && f.group.LastMs-f.group.Example.EndMs < waveMs:
			// They went together, so it has happened only once.
		case goesOn && f.Count >= leastRepeats && f.Count > ends.Succeeded+runningTasks:
			sentence := "Containers die over and over: " + f.Sentence
			r.Stalls = append(r.Stalls, Stall{Code: "dying", Count: f.Count, Sentence: sentence})
		}
	}
	if !refused && runningTasks == 0 && ends.Returned >= leastRepeats && nowMs-ends.ReturnedMs < recentMs {
		r.Stalls = append(r.Stalls, Stall{
			Code: "returned", Count: ends.Returned,
			Sentence: "Its master gave back " + human.Plural(ends.Returned, "container") + " that never started.",
			Advice:   "Their nodes may refuse them, or be out of the master's reach: read the master's log.",
		})
	}
	r.Stalls = append(r.Stalls, w.slowStarts(unstarted[:])...)
	if len(r.Stalls) > 0 && !r.Waiting {
		r.Sentence = "Not waiting for the scheduler, but held up. " + r.Stalls[0].Sentence
		r.Suggestion = r.Stalls[0].Advice
	}
}

// onSilentNodes covers the minutes between a node's death and its expiry, in which its containers count as running.
func (w *wording) onSilentNodes() []Stall {
	stall := Stall{
		Code: "node-silent",
		Advice: "Check that machine and its NodeManager. The containers count as running until the node is back, " +
			"or has been silent for yarn.nm.liveness-monitor.expiry-interval-ms.",
	}
	var silentMs int64
	for _, k := range w.cluster.Containers(w.app.Submission.ID) {
		node := w.cluster.Node(k.Node.ID)
		if node == nil || !node.Silent {
			continue
		}
		stall.Count++
		if stall.Example == nil {
			silentMs = w.cluster.NowMs() - node.HeardMs
			stall.Example = &Example{Container: k.ID(w.app.Submission.ID), Node: k.Node.ID.String()}
			if k.AM {
				stall.Example.Task = MasterTask
			}
		}
	}
	if stall.Count == 0 {
		return nil
	}
	stall.Sentence = fmt.Sprintf("It has %s on silent nodes: %s was last heard %s ago.",
		human.Plural(stall.Count, "container"), stall.Example.Node, human.Duration(silentMs))
	return []Stall{stall}
}

// slowStarts has no master that is yet to reach its node: the ResourceManager starts that, and am-starting tells of it.
func (w *wording) slowStarts(byPhase []cluster.SlowStarts) (stalls []Stall) {
	for phase, slow := range byPhase {
		if slow.Count == 0 {
			continue
		}
		kind, oldest := unstartedKinds[phase], &slow.Oldest
		stalls = append(stalls, Stall{
			Code: kind.code, Count: slow.Count, Advice: kind.advice,
			Example: &Example{Container: oldest.ID(w.app.Submission.ID), Node: oldest.Node.ID.String()},
			Sentence: fmt.Sprintf("%s %s, for up to %s.",
				human.Plural(slow.Count, "container"), kind.clause, human.Duration(w.cluster.NowMs()-oldest.StartMs)),
		})
	}
	return stalls
}

// notes tells of what the application asked for and silently does not get.
func (w *wording) notes() []string {
	cfg := w.cluster.Scheduler().Config()
	if !cfg.MemoryOnly || cfg.Policy == scheduler.Fair || w.app.MostVCores <= 1 {
		return nil
	}
	note := fmt.Sprintf("It asked for %d vcores in a container, but vcores are not counted: "+
		"the scheduler goes by memory alone, and grants 1.", w.app.MostVCores)
	if cfg.Policy == scheduler.Capacity {
		note += " To count them, set yarn.scheduler.capacity.resource-calculator to " +
			"org.apache.hadoop.yarn.util.resource.DominantResourceCalculator."
	}
	return []string{note}
}
