package yarnrest

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

// choices returns the values of query parameters as they are spelt in known. Letter case does not matter.
func choices(r *route.Request, known []string, names ...string) ([]string, error) {
	values := r.List(names...)
	for i, value := range values {
		at := slices.IndexFunc(known, func(choice string) bool { return strings.EqualFold(choice, value) })
		if at < 0 {
			return nil, route.BadRequest("%s cannot be %.40q: it takes %s", names[0], value, strings.Join(known, ", "))
		}
		values[i] = known[at]
	}
	return values, nil
}

// namesOf lists the names of a protobuf enum, in order and without their prefix.
func namesOf(enum map[int32]string, prefix string) (names []string) {
	for _, number := range slices.Sorted(maps.Keys(enum)) {
		names = append(names, strings.TrimPrefix(enum[number], prefix))
	}
	return names
}

func appStates(r *route.Request, names ...string) ([]string, error) {
	return choices(r, namesOf(yarnpb.YarnApplicationState_name, ""), names...)
}

func timeRange(r *route.Request, name string) (begin, end *int64, err error) {
	from, errFrom := r.Int(name+"Begin", 0, 0)
	to, errTo := r.Int(name+"End", math.MaxInt64, 0)
	if err = errors.Join(errFrom, errTo); err == nil && from > to {
		err = route.BadRequest("%sEnd must not be before %sBegin", name, name)
	}
	return &from, &to, err
}

// readFilter turns the query into the filter of the RPC call, so that both select alike.
func readFilter(r *route.Request) (*yarnpb.GetApplicationsRequest, error) {
	filter := &yarnpb.GetApplicationsRequest{ApplicationTypes: r.List("applicationTypes"), ApplicationTags: r.List("applicationTags")}
	if user := r.Query.Get("user"); user != "" {
		filter.Users = []string{user}
	}
	if name := r.Query.Get("name"); r.Query.Has("name") {
		filter.Name = &name
	}
	states, errStates := appStates(r, "states", "state")
	for _, state := range states {
		filter.ApplicationStates = append(filter.ApplicationStates, yarnpb.YarnApplicationState(yarnpb.YarnApplicationState_value[state]))
	}
	limit, errLimit := r.Int("limit", math.MaxInt64, 1)
	var errStart, errFinish error
	filter.Limit = &limit
	filter.StartBegin, filter.StartEnd, errStart = timeRange(r, "startedTime")
	filter.FinishBegin, filter.FinishEnd, errFinish = timeRange(r, "finishedTime")
	return filter, errors.Join(errStates, errLimit, errStart, errFinish)
}

func selectApps(r *route.Request) ([]*cluster.AppReport, error) {
	filter, err := readFilter(r)
	statuses, errStatus := choices(r, namesOf(yarnpb.FinalApplicationStatus_name, "APP_"), "finalStatus")
	if err := errors.Join(err, errStatus); err != nil {
		return nil, err
	}
	apps, err := route.Read(r, func(v *driver.View) ([]*cluster.AppReport, error) {
		if queue := r.Query.Get("queue"); queue != "" {
			path, err := v.ResolveQueue(queue)
			if err != nil && v.Queues.Scheduler.Policy == scheduler.Capacity {
				return nil, route.BadRequest("%v", err)
			} else if err != nil {
				path = queue // Fair's queues come and go, and their applications stay
			}
			filter.Queues = []string{path}
		}
		return v.Apps(), nil
	})
	if len(statuses) > 0 {
		apps = slices.DeleteFunc(apps, func(app *cluster.AppReport) bool {
			status, _ := app.Result()
			return !slices.Contains(statuses, string(status))
		})
	}
	return r.Session.Select(apps, filter), err
}

func appStatistics(r *route.Request) error {
	states, err := appStates(r, "states")
	if err != nil {
		return err
	}
	if len(states) == 0 {
		states = namesOf(yarnpb.YarnApplicationState_name, "")
	}
	kinds := r.List("applicationTypes")
	if len(kinds) > 1 {
		return route.BadRequest("applicationTypes takes one type at most here")
	}
	kind := strings.ToLower(append(kinds, cluster.AnyType)[0])
	counts, err := route.Read(r, func(v *driver.View) (map[string]int, error) {
		counts := map[string]int{}
		for _, state := range states {
			counts[state] = v.CountApps(kind, cluster.AppState(state))
		}
		return counts, nil
	})
	if err != nil {
		return err
	}
	return reply(r, "appStatInfo", wrapped, func(d *document) {
		list(d, "statItem", slices.Compact(slices.Sorted(slices.Values(states))), func(state string) {
			d.text("state", state)
			d.text("type", kind)
			d.int("count", counts[state])
		})
	})
}
