package cluster

import (
	"slices"
	"strings"
)

// FailureCode names a way in which a container fails. The names are stored, and scripts may depend on them.
type FailureCode string

// The faults.
const (
	FaultMemory        FailureCode = "memory-limit"
	FaultVirtualMemory FailureCode = "virtual-memory-limit"
	FaultMachineMemory FailureCode = "node-out-of-memory"
	FaultHeap          FailureCode = "java-heap"
	FaultPreempted     FailureCode = "preempted"
	FaultEvicted       FailureCode = "evicted"
	FaultNodeLost      FailureCode = "node-lost"
	FaultBadNode       FailureCode = "bad-node"
	FaultLocalization  FailureCode = "localization"
	FaultMissingClass  FailureCode = "missing-class"
	FaultMissingJVM    FailureCode = "missing-jvm"
	FaultJVMOptions    FailureCode = "jvm-options"
	FaultJVMVersion    FailureCode = "jvm-version"
	FaultNoCommand     FailureCode = "missing-command"
	FaultLogs          FailureCode = "log-limit"
	FaultRefused       FailureCode = "refused"
	FaultNeverStarted  FailureCode = "never-started"
	FaultUnregistered  FailureCode = "am-never-registered"
	FaultUnfinished    FailureCode = "am-never-unregistered"
	FaultSilent        FailureCode = "am-silent"
	FaultSignal        FailureCode = "killed"
	// FaultExit is a program's own failure, of which nothing more is known.
	FaultExit FailureCode = "exit"
)

// The ResourceManager's own words for some ends, by which it also tells them from the others of ExitAborted.
const (
	attemptEnded     = "Container of a completed application attempt"
	containerExpired = "Container expired: it was not started within "
)

var faultsByExit = map[int32]FailureCode{
	ExitUnset:          FaultLocalization,
	ExitDisksFailed:    FaultBadNode,
	ExitPreempted:      FaultPreempted,
	ExitVirtualMemory:  FaultVirtualMemory,
	ExitPhysicalMemory: FaultMemory,
	ExitKilledByRM:     FaultNodeLost,
	ExitExcessLogs:     FaultLogs,
}

// signs are the words by which a log gives its fault away. The first that is found counts.
var signs = []struct {
	fault FailureCode
	words []string
}{
	{FaultMachineMemory, []string{"The machine ran out of memory"}},
	{FaultHeap, []string{"Java heap space", "GC overhead limit exceeded"}},
	{FaultJVMVersion, []string{"UnsupportedClassVersionError"}},
	{FaultJVMOptions, []string{"Could not create the Java Virtual Machine", "during initialization of VM"}},
	{FaultMissingClass, []string{"Could not find or load main class", "ClassNotFoundException", "NoClassDefFoundError"}},
	{FaultMissingJVM, []string{"java: No such file", "java: command not found", "java: not found"}},
}

// FaultIn returns the fault that a program's own words give away, or FaultExit.
func FaultIn(text string) FailureCode {
	for _, sign := range signs {
		if containsAny(text, sign.words) {
			return sign.fault
		}
	}
	return FaultExit
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// faultOf returns "" for a container that succeeded, or that its own application stopped.
func faultOf(exit int32, diagnostics string) FailureCode {
	const notFound, killed, terminated = 127, 137, 143
	switch exit {
	case 0, ExitKilledByAM, ExitAppFinished:
		return ""
	case ExitAborted:
		return faultOfAborted(diagnostics)
	}
	fault := faultsByExit[exit]
	if fault == "" {
		fault = FaultIn(diagnostics)
	}
	switch {
	case fault != FaultExit:
		return fault
	case exit == notFound:
		return FaultNoCommand
	case exit == killed, exit == terminated:
		return FaultSignal
	}
	return FaultExit
}

func faultOfAborted(diagnostics string) FailureCode {
	switch {
	case diagnostics == "", diagnostics == releasedByMaster, diagnostics == attemptEnded:
		return ""
	case strings.HasPrefix(diagnostics, containerExpired):
		return FaultNeverStarted
	case strings.HasPrefix(diagnostics, StorageOutage):
		return FaultLocalization
	case strings.HasPrefix(diagnostics, NodeUnfit):
		return FaultBadNode
	}
	return FaultNodeLost
}

// Bounds on what is kept of a failure's text.
const (
	maxTellingLines     = 5
	maxTellingLineBytes = 400
)

// filler starts the lines that a node or a JVM puts around every failure.
var filler = []string{
	"at ", "... ", "Last ", "Container exited with a non-zero", "Exception from container-launch", "Container id:",
	"Exit code:", "SLF4J:", "log4j:WARN",
}

var alarms = []string{"Exception", "Error", "ERROR", "FATAL", "error:", "Unrecognized", "Invalid "}

// TellingLines picks the few lines of a failure's text that say most: those with a sign of its fault and the latest
// that speak of an error, or else the last. A node puts its own verdict first, so then the first are kept.
func TellingLines(fault FailureCode, text string) string {
	var words []string
	for _, sign := range signs {
		if sign.fault == fault {
			words = sign.words
		}
	}
	var all, alarming, signed []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		isFiller := slices.ContainsFunc(filler, func(start string) bool { return strings.HasPrefix(line, start) })
		if line == "" || isFiller {
			continue
		}
		all = append(all, line)
		if containsAny(line, words) {
			signed = append(signed, line)
		}
		if containsAny(line, words) || containsAny(line, alarms) {
			alarming = append(alarming, line)
		}
	}
	lines := lastOf(all, maxTellingLines)
	switch {
	case fault == FaultMemory, fault == FaultVirtualMemory, fault == FaultLocalization:
		lines = all[:min(len(all), maxTellingLines)]
	case fault == FaultJVMOptions:
		// A JVM that cannot start says little, and its reason need not sound like an error.
	case len(alarming) > 0:
		lines = lastOf(alarming, maxTellingLines)
	}
	if len(signed) > 0 && !slices.Contains(lines, signed[0]) {
		lines[0] = signed[0]
	}
	for i, line := range lines {
		if len(line) > maxTellingLineBytes {
			lines[i] = line[:maxTellingLineBytes] + "…"
		}
	}
	// The copy lets go of the whole text, which a single line would otherwise keep alive.
	return strings.Clone(strings.ToValidUTF8(strings.Join(lines, "\n"), ""))
}

func lastOf[T any](list []T, most int) []T { return list[max(len(list)-most, 0):] }

// MapReduceHomeAdvice is for a MapReduce master whose class was not found.
const MapReduceHomeAdvice = "MapReduce's jars are not on the class path. In mapred-site.xml, set " +
	"yarn.app.mapreduce.am.env, mapreduce.map.env and mapreduce.reduce.env to HADOOP_MAPRED_HOME=<Hadoop's " +
	"directory on the nodes>, or list the jars in mapreduce.application.classpath."

// LacksMapReduce reports whether a failure's text says that MapReduce's own classes were not found.
func LacksMapReduce(text string) bool {
	return strings.Contains(text, "load main class org.apache.hadoop.mapred")
}
