package queueconf

import (
	"os"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// LoadPath loads what a user names on a command line: a configuration directory, which stands alone, or one
// file. A scheduler's file is read with the given site, and chooses the scheduler; a site file stands alone.
// It returns the site that it used, which is nil if even that cannot be read.
func LoadPath(site *conf.Config, path string) (*conf.Config, *Result, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if info.IsDir() {
		if site, err = conf.Load(path); err != nil {
			return nil, nil, &Invalid{conf.ProblemsOf(err)}
		}
		result, err := Load(site)
		return site, result, err
	}
	policy, own, err := identify(path)
	switch {
	case err != nil:
		return nil, nil, &Invalid{conf.ProblemsOf(err)}
	case own != nil:
		result, err := Parse(own, Files{})
		return own, result, err
	}
	site = site.Clone()
	site.Set(ClassKey, policy.String())
	result, err := parse(site, path, nil, false)
	return site, result, err
}

// identify returns the scheduler whose file this is or, for a site file, its properties.
func identify(path string) (scheduler.Policy, *conf.Config, error) {
	data, err := conf.ReadFile(path)
	if err != nil {
		return 0, nil, err
	}
	root, err := conf.ParseXML(path, data)
	if err != nil || root.Name == "allocations" {
		return scheduler.Fair, nil, err
	}
	keys := conf.New()
	err = keys.AddFile(path)
	// Windows can outnumber Capacity's own keys in its file.
	besideWindows := len(keys.Keys("")) - len(keys.Keys(WindowKey("window")))
	if err != nil || 2*len(keys.Keys(CapacityPrefix)) >= besideWindows {
		return scheduler.Capacity, nil, err
	}
	return 0, keys, nil
}
