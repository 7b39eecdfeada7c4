package estimate

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// The keys by which a suggestion names the elements of the Fair Scheduler's file.
var (
	queueElement = regexp.MustCompile(`^<(.+?)> of (root(?:\..+)?)$`)
	userElement  = regexp.MustCompile(`^<maxRunningApps> of <user name=(".*")>$`)
)

// configWith returns the configuration that the site's files give once changes have been written into them.
func configWith(queues *queueconf.Result, changes []why.Change) (*scheduler.Config, error) {
	site, isFair := queues.Site.Clone(), queues.Scheduler.Policy == scheduler.Fair
	properties, elements, users := map[string]string{}, map[string]map[string]string{}, map[string]int{}
	for _, change := range changes {
		ofQueue, ofUser := queueElement.FindStringSubmatch(change.Key), userElement.FindStringSubmatch(change.Key)
		switch {
		case ofQueue != nil:
			if elements[ofQueue[2]] == nil {
				elements[ofQueue[2]] = map[string]string{}
			}
			elements[ofQueue[2]][ofQueue[1]] = change.To
		case ofUser != nil:
			name, _ := strconv.Unquote(ofUser[1]) // the scheduler has quoted it, and spelt the number
			users[name], _ = strconv.Atoi(change.To)
		default:
			site.Set(change.Key, change.To)
			properties[change.Key] = change.To
		}
	}
	files := queues.Files
	files.Content = maps.Clone(files.Content)
	if files.Main == "" && len(elements) > 0 {
		files = queueconf.Text("fair-scheduler.xml", "<allocations/>")
	}
	if files.Main != "" {
		text, err := queueconf.AsUTF8(files.Content[files.Main])
		switch {
		case err != nil:
		case isFair:
			text, err = queueconf.EditAllocations(text, elements)
		default:
			text, err = queueconf.EditProperties(text, properties, nil)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", files.Main, err)
		}
		files.Content[files.Main] = text
	}
	changed, err := queueconf.Parse(site, files)
	if err != nil {
		return nil, err
	}
	maps.Copy(changed.Scheduler.MaxRunningAppsByUser, users)
	return changed.Scheduler, nil
}
