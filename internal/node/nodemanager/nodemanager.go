package nodemanager

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/base/memo"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/node/disks"
	"github.com/clew-project/clew/internal/node/health"
	"github.com/clew-project/clew/internal/node/localize"
)

// How long a stop waits for each of its steps.
const (
	killTimeout       = 10 * time.Second
	flushTimeout      = 20 * time.Second
	releaseTimeout    = 5 * time.Second
	unregisterTimeout = time.Second
)

// Options are what the command line decides.
type Options struct {
	Conf    *conf.Config
	DataDir string
	Log     *slog.Logger
	Version string
	// Personal is for a cluster of one user: containers run as whoever runs clew, and full disks stay in use.
	Personal bool
	// Nodes is the number of NodeManagers in this process, which share the machine's memory and GPUs, and Index is
	// which of them this is. Each has its own directories, and all but the first take free ports.
	Nodes, Index int
	// Throwaway takes free ports, and ends the containers with this process however that ends.
	Throwaway bool
}

// NodeManager is a running node. Its fields are set by Start, and then do not change.
type NodeManager struct {
	*common
	state      *nodeState
	apps       *applications
	containers *containers
	cache      *localize.Cache
	isolator   *isolator
	lender     *lender
	aggregator *aggregator
	service    *service
	tracker    *tracker
	web        *webServer

	closers   []io.Closer // closed from the last to the first
	closeOnce sync.Once
}

// Start returns once the node listens and has found the containers of its previous run. It registers in the background.
func Start(options Options) (*NodeManager, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	options.Nodes = max(options.Nodes, 1)
	s, err := readSettings(options)
	if err != nil {
		return nil, err
	}
	nm := &NodeManager{common: newCommon(s)}
	if err := nm.open(); err != nil {
		nm.release()
		return nil, err
	}
	return nm, nil
}

func (nm *NodeManager) open() (err error) {
	if err := nm.openDirs(); err != nil {
		return err
	}
	nm.state, err = readNodeState(nm.common)
	if err != nil {
		return err
	}
	listeners, err := nm.listen()
	if err != nil {
		return err
	}
	nm.Log = nm.Log.With("node", nm.id)
	nm.openCache()
	return nm.startParts(listeners)
}

func (nm *NodeManager) openCache() {
	nm.systems.Clients.Log = nm.Log
	nm.closeLater(nm.systems.Clients)
	nm.cache = localize.New(localize.Config{
		Log: nm.Log, Systems: nm.systems, Dirs: nm.localDirs,
		TargetBytes: nm.cacheBytes, MaxResourceBytes: nm.maxResourceBytes,
	})
	nm.diskChecker = disks.NewChecker(nm.diskInterval, nm.cache.EvictFrom, nm.localDirs, nm.logDirs, nm.stateDisk)
}

// startParts finds the previous run's containers before it serves anyone, and registers last of all.
func (nm *NodeManager) startParts(listeners listeners) error {
	checker := health.New(health.Config{
		Log: nm.Log, Scripts: nm.healthScripts, Disks: nm.diskChecker,
		MinHealthyDisks: nm.minHealthyDisks, Changed: nm.hurry,
	})
	nm.apps = newApplications(nm.common)
	nm.containers = newContainers(nm.common, nm.apps, checker)
	nm.isolator = &isolator{common: nm.common, containers: nm.containers}
	nm.closeLater(nm.isolator)
	if err := nm.isolator.open(nm.state.stored.Name); err != nil {
		return err
	}
	nm.isolator.confineGPUs()
	nm.lender = newLender(nm.common, nm.containers, nm.isolator)
	nm.closeLater(nm.lender)
	aux := openAuxServices(nm.common, listeners.aux)
	nm.closeLater(aux)
	nm.aggregator = newAggregator(nm.common, nm.apps, nm.containers)
	cleaner := &appCleaner{
		common: nm.common, apps: nm.apps, containers: nm.containers, cache: nm.cache,
		services: aux, aggregator: nm.aggregator,
	}
	runner := &runner{
		common: nm.common, containers: nm.containers, cache: nm.cache, health: checker,
		isolator: nm.isolator, lender: nm.lender, services: aux, aggregator: nm.aggregator, cleaner: cleaner,
	}
	monitor := &monitor{common: nm.common, containers: nm.containers, isolator: nm.isolator}
	recoverer := &recoverer{
		common: nm.common, apps: nm.apps, containers: nm.containers, cache: nm.cache,
		aggregator: nm.aggregator, cleaner: cleaner, runner: runner,
	}
	nm.service = &service{common: nm.common, state: nm.state, apps: nm.apps, containers: nm.containers, runner: runner}
	nm.tracker = &tracker{
		common: nm.common, state: nm.state, apps: nm.apps, containers: nm.containers,
		aggregator: nm.aggregator, cleaner: cleaner, runner: runner, monitor: monitor, collector: aux.collector(),
		lender: nm.lender,
	}
	nm.closeLater(nm.tracker.connect())
	nm.web = &webServer{
		common: nm.common, apps: nm.apps, containers: nm.containers, health: checker,
		registered: nm.tracker.registered, monitor: monitor, uploaders: memo.New[string](maxUploadersKept),
		lender: nm.lender,
	}

	if err := recoverer.recover(); err != nil {
		return err
	}
	nm.lender.start()
	nm.tasks.Every(keepStateEvery, nm.state.keep)
	aux.serve()
	nm.closeLater(nm.service.serve(listeners.rpc))
	nm.closeLater(nm.web.serve(listeners.web))
	checker.Start(nm.tasks)
	nm.labels.Start(nm.tasks, nm.Log)
	monitor.start()
	go nm.tracker.run()
	nm.Log.Info("NodeManager started",
		"resources", nm.types.Format(nm.configured), "web", nm.webScheme+"://"+nm.httpAddress())
	return nil
}

func (nm *NodeManager) closeLater(closer io.Closer) { nm.closers = append(nm.closers, closer) }

// ID returns the name by which the cluster knows the node.
func (nm *NodeManager) ID() ids.Node { return nm.id }

// HTTPAddress returns the host and port of the web server.
func (nm *NodeManager) HTTPAddress() string { return nm.httpAddress() }

// Registered is closed once a ResourceManager has accepted the node.
func (nm *NodeManager) Registered() <-chan struct{} { return nm.tracker.registered }

// Done is closed when the node has stopped talking to the ResourceManager, which may have told it to. Close must
// follow.
func (nm *NodeManager) Done() <-chan struct{} { return nm.tracker.done }

// Close stops the node. Unless it is supervised, that ends its containers and takes it out of the cluster.
// The error says why the ResourceManager refused the node, if it did.
func (nm *NodeManager) Close() error {
	nm.closeOnce.Do(func() {
		nm.containers.refuseNew()
		nm.tracker.stop()
		if !nm.supervised || nm.tracker.dismissed {
			nm.killAll()
			nm.tracker.unregister()
			nm.aggregator.flush()
		} else {
			nm.Log.Info("leaving the containers running, for the next NodeManager")
		}
		nm.release()
	})
	return nm.tracker.refusal
}

func (nm *NodeManager) killAll() {
	ctx, cancel := context.WithTimeout(context.Background(), nm.killDelay+killTimeout)
	defer cancel()
	running := nm.containers.running()
	for _, c := range running {
		nm.containers.kill(c, ending{cluster.ExitAborted, "The NodeManager was stopped."})
	}
	for _, c := range running {
		select {
		case <-c.ended:
		case <-ctx.Done():
			nm.Log.Warn("a container's processes have not ended", "container", c.id)
		}
	}
}

// release stops all work, and lets go of ports and directories.
func (nm *NodeManager) release() {
	nm.tasks.Stop()
	ctx, idle := context.WithTimeout(context.Background(), releaseTimeout)
	go func() {
		defer idle()
		nm.tasks.Wait()
		if nm.cache != nil {
			nm.cache.Wait()
		}
	}()
	<-ctx.Done() // a hung disk or a long deletion does not hold up the stop
	for _, closer := range slices.Backward(nm.closers) {
		err := closer.Close()
		if err != nil && !errors.Is(err, net.ErrClosed) {
			nm.Log.Warn("while stopping", "error", err)
		}
	}
}
