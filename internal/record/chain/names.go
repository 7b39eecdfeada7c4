package chain

import (
	"cmp"
	"crypto/md5"
	"math/big"
	"regexp"
	"strings"
)

// TagPrefixKey is the setting that says which tag holds the id of a workflow.
const TagPrefixKey = "yarn.workflow-id.tag-prefix"

const defaultTagPrefix = "workflowid:"

// workflow is what the jobs of one chain share. Run is empty where only their times tell one run from the next.
type workflow struct {
	source    Source
	name, run string
}

var (
	// Oozie names a launcher so, and with "action" a child that has no name of its own.
	oozieName = regexp.MustCompile(`^oozie:(launcher|action):T=[^:]*:W=(.*):A=([^:]*):ID=([^:\s]+)$`)
	// Airflow tags nothing. Its HiveOperator names a job after the host, the DAG, the task and the run's logical date.
	airflowName = regexp.MustCompile(`^Airflow HiveOperator task for [^.]*\.([^.]+)\..+?\.(\d{4}-\d\d-\d\dT[\d:]+)`)
)

const oozieTagPrefix = "oozie-"

// oozieAction is one action of one run.
type oozieAction struct {
	run, action string
	launcher    bool
}

func parseOozie(name string) (workflowName string, a oozieAction, ok bool) {
	parts := oozieName.FindStringSubmatch(name)
	if parts == nil {
		return "", a, false
	}
	return parts[2], oozieAction{run: parts[4], action: parts[3], launcher: parts[1] == "launcher"}, true
}

// tag is what Oozie gives the action's children, if no coordinator or other workflow started the run. Under those it
// hashes their id, which YARN is never told.
func (a oozieAction) tag() string {
	sum := md5.Sum([]byte(a.run + "@" + a.action))
	return oozieTagPrefix + new(big.Int).SetBytes(sum[:]).Text(16)
}

// tagAfter returns the rest of the first tag with a prefix. The ResourceManager puts tags in lower case.
func tagAfter(prefix string, tags []string) string {
	for _, tag := range tags {
		if len(tag) > len(prefix) && strings.EqualFold(tag[:len(prefix)], prefix) {
			return strings.ToLower(tag[len(prefix):])
		}
	}
	return ""
}

// workflowOf has no source for a job that is in none.
func (r *Rules) workflowOf(j *Job) workflow {
	if j.Chain != "" {
		return workflow{source: Declared, name: j.Chain}
	}
	if r.ListedIn != nil && r.ListedIn(j.Name) != "" {
		return workflow{source: Listed, name: r.ListedIn(j.Name)}
	}
	name, action, ok := parseOozie(j.Name)
	if ok {
		return workflow{Oozie, name, action.run}
	}
	id := tagAfter(cmp.Or(r.TagPrefix, defaultTagPrefix), j.Tags)
	if id != "" {
		return workflow{source: Tagged, name: id}
	}
	parts := airflowName.FindStringSubmatch(j.Name)
	if parts != nil {
		return workflow{Airflow, parts[1], parts[2]}
	}
	return workflow{}
}

// Named reports whether a job says that it is part of a workflow, and gives the name if the job bears on no other.
// Oozie's have none, since a child's launcher is found among those of all workflows.
func (r *Rules) Named(j *Job) (name string, ok bool) {
	w := r.workflowOf(j)
	if w.source == Oozie {
		return "", true
	}
	return w.name, w.source != "" || tagAfter(oozieTagPrefix, j.Tags) != ""
}
