package waste

import (
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/cluster"
)

// Role is what a container does for its application. The names are stored.
type Role string

// The roles.
const (
	Master   Role = "am"
	Driver   Role = "driver"
	Executor Role = "executor"
	Map      Role = "map"
	Reduce   Role = "reduce"
	Task     Role = "task"
)

// The types of application whose settings are known, as in a recurring.Job.
const (
	spark     = "SPARK"
	mapReduce = "MAPREDUCE"
	tez       = "TEZ"
	clewRun   = "CLEW-RUN"
)

// reducePriority is the one at which MapReduce asks for reduces. Maps have three others.
const reducePriority = 10

func roleOf(app *cluster.AppReport, sum *cluster.SizeUse) Role {
	framework := strings.ToUpper(app.Submission.Type)
	switch {
	case sum.AM && framework == spark && app.Attempt() != nil && app.Attempt().RPCPort > 0:
		return Driver // In client mode, Spark's AM registers with no port.
	case sum.AM:
		return Master
	case sum.MemoryMB == 0:
		return Task
	case framework == spark:
		return Executor
	case framework == mapReduce && sum.Priority == reducePriority:
		return Reduce
	case framework == mapReduce:
		return Map
	}
	return Task
}

// mayStandFor reports whether roleOf can give this role to a container that had another. A driver that dies before it
// registers shows no port, and containers of many sizes are summed as tasks.
func (r Role) mayStandFor(other Role) bool {
	return r == Master && other == Driver || r == Task && other != Master && other != Driver
}

// Setting is one key of a framework's, or one flag of clew run.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (s Setting) String() string { return s.Key + "=" + s.Value }

// sizing is how a framework sizes the containers of one role.
type sizing struct {
	// leastHeapMB is zero where there is no heap to set.
	leastHeapMB int64
	// What lies outside the heap is at least leastOverheadMB, and overheadPercent of the heap.
	leastOverheadMB, overheadPercent int64
	settings                         func(containerMB, heapMB int64) []Setting
	// note is for a reader who applies the settings.
	note string
}

const (
	// Spark refuses a heap of under 450 MB as the JVM reports it, and some collectors report a ninth less than -Xmx.
	leastSparkHeapMB = 512
	leastHeapMB      = 256
)

// sparkSizing sets the overhead too, so that the sum is right whatever it was. Python's workers live in it.
func sparkSizing(prefix string, leastHeapMB int64, note string) *sizing {
	return &sizing{
		leastHeapMB: leastHeapMB, leastOverheadMB: 384, overheadPercent: 10, note: note,
		settings: func(containerMB, heapMB int64) []Setting {
			return []Setting{
				{prefix + ".memory", fmt.Sprintf("%dm", heapMB)},
				{prefix + ".memoryOverhead", fmt.Sprintf("%dm", containerMB-heapMB)},
			}
		},
	}
}

// javaSizing keeps the heap within the four fifths of a container that MapReduce and Tez give it by themselves.
func javaSizing(sizeKey, optionsKey string) *sizing {
	return &sizing{
		leastHeapMB: leastHeapMB, leastOverheadMB: 128, overheadPercent: 25,
		note: "Change only the -Xmx of a list of Java options, and keep the others.",
		settings: func(containerMB, heapMB int64) []Setting {
			return []Setting{{sizeKey, fmt.Sprint(containerMB)}, {optionsKey, fmt.Sprintf("-Xmx%dm", heapMB)}}
		},
	}
}

const executorNote = "If spark.executor.pyspark.memory or spark.memory.offHeap.size is set, Spark adds it: " +
	"take it off the overhead."

var sizings = map[string]map[Role]*sizing{
	spark: {
		Executor: sparkSizing("spark.executor", leastSparkHeapMB, executorNote),
		Driver:   sparkSizing("spark.driver", leastSparkHeapMB, ""),
		Master:   sparkSizing("spark.yarn.am", leastHeapMB, ""),
	},
	mapReduce: {
		Map:    javaSizing("mapreduce.map.memory.mb", "mapreduce.map.java.opts"),
		Reduce: javaSizing("mapreduce.reduce.memory.mb", "mapreduce.reduce.java.opts"),
		Master: javaSizing("yarn.app.mapreduce.am.resource.mb", "yarn.app.mapreduce.am.command-opts"),
	},
	tez: {
		Task:   javaSizing("tez.task.resource.memory.mb", "tez.task.launch.cmd-opts"),
		Master: javaSizing("tez.am.resource.memory.mb", "tez.am.launch.cmd-opts"),
	},
	clewRun: {
		Task: {settings: func(containerMB, _ int64) []Setting {
			return []Setting{{"--memory", fmt.Sprintf("%dm", containerMB)}}
		}},
	},
}

// Hive sizes the tasks of its Tez sessions by keys of its own.
var hiveTasks = javaSizing("hive.tez.container.size", "hive.tez.java.opts")

// sizingOf returns nil if no setting is known.
func sizingOf(job recurring.Job, role Role) *sizing {
	if job.Type == tez && role == Task && strings.HasPrefix(job.Name, "HIVE-") {
		return hiveTasks
	}
	return sizings[job.Type][role]
}

// containerFor returns the least container that has room for a heap.
func (s *sizing) containerFor(heapMB int64) int64 {
	return heapMB + max(s.leastOverheadMB, (heapMB*s.overheadPercent+99)/100)
}

// heapIn returns the largest heap for which a container has room.
func (s *sizing) heapIn(containerMB int64) int64 {
	return min(containerMB-s.leastOverheadMB, containerMB*100/(100+s.overheadPercent))
}
