package review

import (
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queueconf"
)

// maxSuggestions bounds the search for likely spellings.
const maxSuggestions = 1000

// CheckSite runs the daemons' own readers over a site, and adds a warning for each YARN key that none of them
// asks for. The scheduler's keys are left to package queueconf, which must have read the site already.
func CheckSite(site *conf.Config, readers ...func(*conf.Config) conf.Problems) conf.Problems {
	problems := site.Warnings()
	known := site.Asked(func(probe *conf.Config) {
		for _, read := range readers {
			problems = append(problems, read(probe)...)
		}
	})
	for i, p := range problems {
		// The daemons' keytabs and key stores are not expected where their files are checked.
		if !p.Warning && (strings.Contains(p.Message, "no such file or directory") || strings.Contains(p.Message, "permission denied")) {
			problems[i].Warning, problems[i].Message = true, "would stop a daemon on this machine: "+p.Message
		}
	}
	schedulers := queueconf.ClusterKeys()
	known = append(known, schedulers...)
	for i, p := range site.Unread("") {
		suggestion := ""
		if i < maxSuggestions && !slices.Contains(known, p.Key) {
			suggestion = conf.Suggest(p.Key, known)
		}
		warning := conf.Problem{Origin: p.Origin, Key: p.Key, Message: "is not honoured" + suggestion, Warning: true}
		if slices.Contains(schedulers, p.Key) {
			warning.Message = "has no effect under this scheduler"
		}
		if !queueconf.Owns(p.Key) && (isDaemonKey(p.Key) || suggestion != "") {
			problems = append(problems, warning)
		}
	}
	return problems
}

// isDaemonKey leaves out the keys that Hadoop's clients and frameworks read for themselves.
func isDaemonKey(key string) bool {
	return (strings.HasPrefix(key, "yarn.") || strings.HasPrefix(key, "clew.")) &&
		!slices.ContainsFunc([]string{"yarn.client.", "yarn.app.mapreduce.", "yarn.application.classpath"},
			func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
