//go:build interop

package differential

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"sync"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/test/rig"
	"github.com/clew-project/clew/test/scenario"
)

// A performance is one play of a script.
type performance struct {
	outputs []*string
	toll    scenario.Toll
}

// rigSite makes both ResourceManagers cheap to start, and restores a default that the rig changes. With heartbeats
// of a millisecond, clew's waits for locality and for its pace are soon over; the played nodes are slower than
// that, so they must not count as silent.
var rigSite = rig.Props{
	"yarn.scheduler.minimum-allocation-mb": "",
	scenario.HeartbeatKey:                  "1",
	"yarn.scheduler.skip.node.multiplier":  "600000",
	"yarn.node-labels.fs-store.root-dir":   "file://${hadoop.tmp.dir}/labels",

	"net.topology.node.switch.mapping.impl":                     "org.apache.hadoop.net.TableMapping",
	"yarn.resourcemanager.client.thread-count":                  "1",
	"yarn.resourcemanager.scheduler.client.thread-count":        "1",
	"yarn.resourcemanager.resource-tracker.client.thread-count": "1",
	"yarn.resourcemanager.amlauncher.thread-count":              "1",
}

func configure(impl rig.Impl, setup *scenario.Setup) rig.Config {
	var racks strings.Builder
	for _, n := range setup.Nodes {
		fmt.Fprintln(&racks, n.Host, n.Rack)
	}
	table := filepath.Join(rig.WriteFiles(rig.TempDir("racks"), map[string]string{"table": racks.String()}), "table")
	site := rigSite.With(setup.Site, rig.Props{"net.topology.table.file.name": table})
	return rig.Config{RM: impl, Core: site, Yarn: site, Files: map[string]string{setup.Queues.Name: setup.Queues.XML}}
}

func perform(driver *remote, script *scenario.Script, setup *scenario.Setup, reversed bool) (performance, error) {
	defer driver.stage.Close()
	driver.types = conf.Of(setup.Site).Reader().ResourceTypes()
	player := scenario.NewPlayer(setup, driver)
	player.Reversed = reversed
	outputs, err := player.Play(script)
	return performance{outputs, player.Toll()}, err
}

func onClew(ctx context.Context, script *scenario.Script) (performance, error) {
	setup, err := script.Setup()
	if err != nil {
		return performance{}, err
	}
	c, err := rig.Start(configure(rig.Clew, setup))
	if err != nil {
		return performance{}, err
	}
	if !setup.Timed {
		setup.Site[scenario.HeartbeatKey] = rigSite[scenario.HeartbeatKey]
	}
	result, err := perform(newRemote(ctx, rig.Clew, c, c.Addr.Web), script, setup, false)
	return result, errors.Join(err, c.Stop())
}

// host is the JVM that runs Hadoop's ResourceManagers, one at a time.
type host struct {
	sync.Mutex
	*rig.Daemon
	address string
	plays   int
}

// playsPerJVM bounds what stopped ResourceManagers leave behind.
const playsPerJVM = 400

var theHost = sync.OnceValues(func() (*host, error) {
	jar, err := rig.CompileJar(rig.HadoopClasspath(), "testdata/Host.java")
	if err != nil {
		return nil, err
	}
	c, address := rig.New(rig.Config{LogLevel: *logLevel}), rig.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	return &host{Daemon: c.Daemon("host", c.Java(jar, "Host", port), address), address: address}, nil
})

func onHadoop(ctx context.Context, script *scenario.Script, reversed bool) (performance, error) {
	setup, err := script.Setup()
	if err != nil {
		return performance{}, err
	}
	h, err := theHost()
	if err != nil {
		return performance{}, err
	}
	h.Lock()
	defer h.Unlock()
	c := rig.New(configure("", setup))
	if err := h.start(ctx, c.ConfDir); err != nil {
		return performance{}, err
	}
	result, err := perform(newRemote(ctx, rig.Hadoop, c, h.address), script, setup, reversed)
	_, stopErr := get(ctx, "http://"+h.address+"/stop")
	return result, errors.Join(err, stopErr)
}

func (h *host) start(ctx context.Context, confDir string) error {
	if h.plays++; h.plays%playsPerJVM == 0 {
		h.Kill()
	}
	if !h.Running() {
		if err := h.Start(); err != nil {
			return err
		}
	}
	_, err := get(ctx, "http://"+h.address+"/start?"+url.PathEscape(confDir))
	return err
}
