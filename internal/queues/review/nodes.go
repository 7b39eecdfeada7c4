// Package review works out what a queue configuration means on a cluster of a given size: each queue's effective
// guarantees and limits, how those differ between two configurations, and what is likely a mistake.
package review

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

const (
	maxNodes = 200_000
	// AssumedNodes is the size of each partition when nothing better is known.
	AssumedNodes = "100x64g:16"
)

// NodeGroup is some nodes of one size.
type NodeGroup struct {
	Count int             `json:"count"`
	Size  resource.Vector `json:"size"`
	Label string          `json:"label,omitempty"`
}

// ParseNodes reads groups such as "100x64g:16,10x256g:64:yarn.io/gpu=8@gpu": count, memory, vcores, any other
// resources, and a label.
func ParseNodes(text string, types resource.Types) ([]NodeGroup, error) {
	var groups []NodeGroup
	total := 0
	for _, item := range conf.SplitList(text) {
		group, err := parseGroup(item, types)
		if err != nil {
			return nil, fmt.Errorf("nodes %q: %w", item, err)
		}
		groups, total = append(groups, group), total+group.Count
	}
	if total == 0 || total > maxNodes {
		return nil, fmt.Errorf("nodes %q: give from 1 to %d nodes", text, maxNodes)
	}
	return groups, nil
}

func parseGroup(text string, types resource.Types) (group NodeGroup, err error) {
	match := regexp.MustCompile(`^(\d{1,9})[xX]([^:]+):(\d{1,9})((?::[^:=@]+=[^:@]+)*)(?:@(.+))?$`).FindStringSubmatch(text)
	if match == nil {
		return group, fmt.Errorf("write count, memory and vcores, as in %s", AssumedNodes)
	}
	group.Count, _ = strconv.Atoi(match[1])
	group.Size[resource.VCores], _ = strconv.ParseInt(match[3], 10, 64)
	group.Label = match[5]
	if group.Size[resource.Memory], err = resource.ParseMemoryMB(match[2]); err != nil {
		return group, err
	}
	for _, pair := range strings.Split(match[4], ":")[1:] {
		name, amount, _ := strings.Cut(pair, "=")
		i := types.Index(name)
		if i <= resource.VCores {
			return group, fmt.Errorf("%s is not one of yarn.resource-types", name)
		}
		if group.Size[i], err = types[i].Parse(amount); err != nil {
			return group, err
		} else if group.Size[i] < 0 || group.Size[i] > resource.NoLimit/maxNodes {
			return group, fmt.Errorf("%s is out of range", pair)
		}
	}
	return group, nil
}

// Assume returns AssumedNodes for each partition that one of the configurations has keys for.
func Assume(configs ...*scheduler.Config) []NodeGroup {
	labels := map[string]scheduler.Quota{"": {}}
	for _, config := range configs {
		maps.Copy(labels, config.Root.Quotas)
	}
	group, _ := parseGroup(AssumedNodes, nil)
	var groups []NodeGroup
	for _, group.Label = range slices.Sorted(maps.Keys(labels)) {
		groups = append(groups, group)
	}
	return groups
}

// Build returns an idle scheduler with the given nodes. It keeps to the windows that config has in force.
func Build(config *scheduler.Config, nodes []NodeGroup) *scheduler.Scheduler {
	s := scheduler.New(config.Fixed(), 1)
	for i, group := range nodes {
		if group.Label != "" {
			s.SetLabel(group.Label, true)
		}
		for n := range group.Count {
			s.AddNode(scheduler.NodeSpec{ID: ids.Node{Host: fmt.Sprintf("node-%d-%d", i, n)}, Label: group.Label, Total: group.Size})
		}
	}
	s.Refresh()
	return s
}
