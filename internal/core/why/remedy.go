package why

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
)

// The application types that get advice in their own words.
const (
	sparkType     = "SPARK"
	mapReduceType = "MAPREDUCE"
	shellType     = "CLEW-RUN"
)

// culprit is a failed container, with all that the advice depends on.
type culprit struct {
	app       *cluster.AppReport
	fault     cluster.FailureCode
	container cluster.EndedContainer
	task      string
	lines     string
	largestMB int64
}

// faultClauses follow a subject that may be singular or plural.
var faultClauses = map[cluster.FailureCode]string{
	cluster.FaultMemory:        "exceeded the memory limit",
	cluster.FaultVirtualMemory: "exceeded the limit on virtual memory",
	cluster.FaultMachineMemory: "died because the node itself ran out of memory",
	cluster.FaultHeap:          "ran out of Java heap",
	cluster.FaultPreempted:     "had to give way to preemption",
	cluster.FaultEvicted:       "ran on lent memory, and had to give it back",
	cluster.FaultNodeLost:      "went down with a node that was lost, unhealthy, restarted or removed",
	cluster.FaultBadNode:       "could not run on a node that was unhealthy or out of reach",
	cluster.FaultLocalization:  "never started, because a file could not be fetched or unpacked",
	cluster.FaultMissingClass:  "could not find a Java class",
	cluster.FaultMissingJVM:    "found no Java on the node",
	cluster.FaultJVMOptions:    "could not start Java with the options given",
	cluster.FaultJVMVersion:    "needed a newer Java than the node has",
	cluster.FaultNoCommand:     "could not find a command",
	cluster.FaultLogs:          "wrote more logs than a node allows",
	cluster.FaultRefused:       "could not start, because the node refused",
	cluster.FaultNeverStarted:  "expired, granted but never started",
	cluster.FaultUnregistered:  "never registered with the ResourceManager",
	cluster.FaultUnfinished:    "exited without telling the ResourceManager the result",
	cluster.FaultSilent:        "stopped calling the ResourceManager",
	cluster.FaultSignal:        "died of a signal that YARN did not send",
}

// usage matches the figures in both clew's and Hadoop's verdict.
var usage = regexp.MustCompile(`Current usage: ([\d.]+) ?([MG])B of [\d.]+ ?[MG]B physical`)

// usedMB returns what the container held when it was killed, or zero.
func (c culprit) usedMB() int64 {
	match := usage.FindStringSubmatch(c.lines)
	if match == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(match[1], 64)
	if match[2] == "G" {
		amount *= 1024
	}
	return int64(min(amount, 1<<40))
}

func (c culprit) clause() string {
	k := c.container
	switch {
	case c.fault == cluster.FaultMemory && c.usedMB() > 0:
		return fmt.Sprintf("%s, using %d MB of %d MB", faultClauses[c.fault], c.usedMB(), k.MemoryMB)
	case c.fault == cluster.FaultUnregistered && k.Exit == 0:
		return "exited with code 0 and " + faultClauses[c.fault]
	case c.fault != cluster.FaultExit:
		return faultClauses[c.fault]
	case k.Exit == unknownExit:
		return "ran a task that failed"
	case k.Exit == cluster.ExitNotStarted:
		return "could not be launched"
	case crashes[k.Exit] != "":
		return fmt.Sprintf("exited with code %d, as after a crash with %s", k.Exit, crashes[k.Exit])
	}
	return fmt.Sprintf("exited with code %d", k.Exit)
}

// crashes are the signals by which a program dies of its own fault, under the exit codes that a shell gives them.
var crashes = map[int32]string{132: "SIGILL", 134: "SIGABRT", 135: "SIGBUS", 136: "SIGFPE", 139: "SIGSEGV"}

var plainAdvice = map[cluster.FailureCode]string{
	cluster.FaultVirtualMemory: "Raise yarn.nodemanager.vmem-pmem-ratio on the nodes, " +
		"or set yarn.nodemanager.vmem-check-enabled to false.",
	cluster.FaultMachineMemory: "The node offers more memory than it has free: " +
		"lower its yarn.nodemanager.resource.memory-mb, or stop what else runs there.",
	cluster.FaultPreempted: "Its queue held more than its share; clew preemptions shows for whom it gave way. " +
		"Use a queue with a larger guarantee, or tag the job " + cluster.CostlyTag + " to be taken late.",
	cluster.FaultEvicted: "The job is not at fault, and would otherwise have waited for those containers. " +
		"If its tasks are dear to run again, tag the job " + cluster.NoLendingTag + ".",
	cluster.FaultNodeLost: "The job is not at fault: clew nodes shows the node's state and health report.",
	cluster.FaultBadNode:  "The job is not at fault: clew nodes shows the node's state and health report.",
	cluster.FaultLocalization: "Check that the file exists, that the job's user may read it from the nodes, " +
		"that an archive is whole, and that nothing changes or deletes it after submission.",
	cluster.FaultNoCommand: "Install the command on every node, give its full path, or ship it with the job.",
	cluster.FaultLogs: "Log less, or raise yarn.nodemanager.container-log-monitor.total-size-limit-bytes " +
		"on the nodes.",
	cluster.FaultRefused: "Mend what the node objects to, in the job or on the node; " +
		"the node's log has each refusal.",
	cluster.FaultNeverStarted: "Its master did not start it: " +
		"read the master's log, and check that it can reach the node.",
	cluster.FaultUnregistered: "A master must register, and stay in the foreground until the job is over. " +
		"Check its command, and that it reaches yarn.resourcemanager.scheduler.address. " +
		"To run a plain command, use clew run.",
	cluster.FaultUnfinished: "A master must unregister before it exits: look for a call to exit in the job's code.",
	cluster.FaultSilent:     "The master hung or was cut off: look in its log for long garbage collections.",
	cluster.FaultSignal: "Look in the node's kernel log for the out-of-memory killer, " +
		"and in the container's own log.",
}

func (c culprit) is(appType string) bool { return strings.EqualFold(c.app.Submission.Type, appType) }

// choose returns the name that the application's framework has for something, for a master or for a task.
// In MapReduce's, "*" stands for the kind of task.
func (c culprit) choose(sparkMaster, executor, mapReduceMaster, task, other string) string {
	switch {
	case c.is(sparkType) && c.container.AM:
		return sparkMaster
	case c.is(sparkType):
		return executor
	case !c.is(mapReduceType):
		return other
	case c.container.AM:
		return mapReduceMaster
	case strings.Contains(c.task, "_m_"):
		return strings.ReplaceAll(task, "*", "map")
	case strings.Contains(c.task, "_r_"):
		return strings.ReplaceAll(task, "*", "reduce")
	}
	return strings.ReplaceAll(task, "*", "{map,reduce}")
}

func (c culprit) advice() (string, []JobSetting) {
	switch c.fault {
	case cluster.FaultMemory:
		advice, settings := c.memoryAdvice()
		return advice + c.ceiling(), settings
	case cluster.FaultHeap:
		advice, settings := c.heapAdvice()
		return advice + c.ceiling(), settings
	case cluster.FaultMissingClass:
		if cluster.LacksMapReduce(c.lines) {
			return cluster.MapReduceHomeAdvice, nil
		}
		const spark, mapReduce = "--jars, and check spark.yarn.jars", "-libjars"
		return "Check the class's name. Ship the jar that has it with " +
			c.choose(spark, spark, mapReduce, mapReduce, "the job") + ".", nil
	case cluster.FaultMissingJVM, cluster.FaultJVMVersion:
		return "Install a Java that suits the job on every node, and set JAVA_HOME to it in " +
			c.choose("spark.yarn.appMasterEnv.JAVA_HOME", "spark.executorEnv.JAVA_HOME", "yarn.app.mapreduce.am.env",
				"mapreduce.*.env", "the job's environment") + " or, if the job sets none, for the NodeManager.", nil
	case cluster.FaultJVMOptions:
		return "Correct " + c.choose("spark.driver.extraJavaOptions (spark.yarn.am.extraJavaOptions in client mode)",
			"spark.executor.extraJavaOptions", "yarn.app.mapreduce.am.command-opts", "mapreduce.*.java.opts",
			"the options of its java command") + ".", nil
	case cluster.FaultExit:
		return "The program itself failed; its log has the rest: clew logs " + c.app.Submission.ID.String(), nil
	}
	return plainAdvice[c.fault], nil
}

// sizeWanted doubles: a container is killed on its way up, so what it used then is only the least that it needs.
func (c culprit) sizeWanted() int64 {
	const stepMB = 512
	wanted := max(2*c.container.MemoryMB, c.usedMB()*5/4)
	return (wanted + stepMB - 1) / stepMB * stepMB
}

// sizeToTry stays within what the queue grants, if that may be enough. Spark's containers are the sum of several
// settings that are not known here, so for Spark there is only the warning of ceiling.
func (c culprit) sizeToTry() int64 {
	if !c.is(sparkType) && c.largestMB > max(c.container.MemoryMB, c.usedMB()) {
		return min(c.sizeWanted(), c.largestMB)
	}
	return c.sizeWanted()
}

// ceiling warns if the container that the advice leads to may be refused as too large.
func (c culprit) ceiling() string {
	size := c.sizeToTry()
	if c.is(sparkType) {
		size += c.container.MemoryMB / 2
	}
	if c.largestMB == 0 || size <= c.largestMB {
		return ""
	}
	return fmt.Sprintf(" Its queue grants no container above %d MB: for more, first raise "+
		"yarn.scheduler.maximum-allocation-mb and any maximum of the queue's own, and have a node that large.",
		c.largestMB)
}

func (w *wording) largestMB() int64 {
	queue := w.cluster.Scheduler().Queue(w.app.Queue)
	return w.cluster.Scheduler().MaxAllocation(queue)[resource.Memory]
}

func (c culprit) memoryAdvice() (string, []JobSetting) {
	size := c.sizeToTry()
	key := c.choose("spark.driver.memoryOverhead", "spark.executor.memoryOverhead",
		"yarn.app.mapreduce.am.resource.mb", "mapreduce.*.memory.mb", "")
	switch {
	case c.is(sparkType):
		// The heap's size is not known here. With this overhead the container is large enough whatever that is.
		settings := []JobSetting{{Key: key, To: fmt.Sprint(size-c.container.MemoryMB/2, "m")}}
		if c.container.AM {
			settings = append(settings, JobSetting{Key: "spark.yarn.am.memoryOverhead", To: settings[0].To})
		}
		return spell(settings) + " The memory outside the heap is what ran out.", settings
	case c.is(mapReduceType):
		settings := []JobSetting{{Key: key, To: fmt.Sprint(size)}}
		return spell(settings) + " Keep -Xmx well below it.", settings
	case c.is(shellType) && !c.container.AM:
		settings := []JobSetting{{Key: "--memory", To: fmt.Sprint(size, "m")}}
		return fmt.Sprintf("Give clew run --memory %dm.", size), settings
	}
	return fmt.Sprintf("Ask for larger containers: try %d MB.", size), nil
}

func (c culprit) heapAdvice() (string, []JobSetting) {
	size := c.sizeToTry()
	var settings []JobSetting
	switch {
	case size == 0 && c.is(sparkType):
		return "Raise spark.executor.memory if a task failed, and otherwise spark.driver.memory.", nil
	case size == 0 && c.is(mapReduceType):
		const advice = "Raise -Xmx in mapreduce.*.java.opts, and mapreduce.*.memory.mb with it."
		return c.choose("", "", "", advice, ""), nil
	case c.is(sparkType):
		key := c.choose("spark.driver.memory", "spark.executor.memory", "", "", "")
		settings = []JobSetting{{Key: key, To: fmt.Sprint(size, "m")}}
	case c.is(mapReduceType):
		memory := c.choose("", "", "yarn.app.mapreduce.am.resource.mb", "mapreduce.*.memory.mb", "")
		options := c.choose("", "", "yarn.app.mapreduce.am.command-opts", "mapreduce.*.java.opts", "")
		heap := JobSetting{Key: options, To: fmt.Sprint("-Xmx", size*4/5, "m"), Option: "-Xmx"}
		settings = []JobSetting{{Key: memory, To: fmt.Sprint(size)}, heap}
		return fmt.Sprintf("%s In %s, change only -Xmx, to %s, and keep the other options.",
			spell(settings[:1]), heap.Key, heap.To), settings
	}
	if settings == nil {
		return "Raise the JVM's -Xmx, and the container's memory with it.", nil
	}
	return spell(settings), settings
}

func spell(settings []JobSetting) string {
	parts := make([]string, len(settings))
	for i, s := range settings {
		parts[i] = s.Key + " to " + s.To
	}
	return "Set " + strings.Join(parts, " and ") + "."
}
