//go:build interop

package swap_test

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

// jobUser runs the jobs on the secured site.
const jobUser = "carol"

type swap struct {
	*rig.Cluster
	t       *testing.T
	rms     []*rig.Daemon
	addrs   []rig.Addresses
	rmConf  string
	secured *rig.Site
	// shared is a local directory that every user may write, and data a directory of the default file system.
	shared, data string
}

// work is something that must come through the swap. Each step may be nil.
type work struct{ underHadoop, underClew, back func() }

func newSwap(t *testing.T, c *rig.Cluster) *swap {
	shared := rig.TempDir("shared")
	rig.Check(t, os.Chmod(shared, fs.ModeSticky|0o777))
	return &swap{Cluster: c, t: t, shared: shared, data: shared}
}

func startSingle(t *testing.T, config rig.Config) *swap {
	s := newSwap(t, rig.StartFor(t, config))
	s.rms, s.addrs, s.rmConf = []*rig.Daemon{s.RM}, []rig.Addresses{s.Addr}, s.ConfDir
	return s
}

func startPair(t *testing.T, p *rig.Pair) *swap {
	t.Cleanup(func() {
		t.Log("the cluster's logs are in", p.Dir)
		rig.Check(t, p.Stop())
	})
	rig.Check(t, p.Start())
	s := newSwap(t, p.Cluster)
	s.rms, s.addrs, s.rmConf = p.RMs[:], p.Addrs[:], p.Configure(0, nil)
	return s
}

// thereAndBack takes the steps of docs/start/migration.md, and at each one first does the wrong thing.
func (s *swap) thereAndBack(all ...work) {
	each := func(name string, step func(work) func()) {
		s.t.Log(name)
		for _, w := range all {
			if step(w) != nil {
				step(w)()
			}
		}
	}
	each("under Hadoop", func(w work) func() { return w.underHadoop })
	s.t.Log(rig.Run(s.t, s.state("import", "--dry-run")))
	s.refuses("import", "a ResourceManager is running")
	s.stop()
	s.clewRefuses("clew state import")
	rig.Run(s.t, s.state("import"))
	if rig.IsSlow() {
		s.start(rig.Hadoop, s.rms[0])
		s.stop()
		s.clewRefuses("has been active since the import")
	}
	s.t.Log(rig.Run(s.t, s.state("import")))
	s.start(rig.Clew, s.rms...)

	each("under clew", func(w work) func() { return w.underClew })
	rig.Run(s.t, s.state("export", "--dry-run"))
	s.refuses("export", "a ResourceManager is running")
	s.stop()
	s.refuses("import", "Hadoop's store is outdated")
	s.hadoopStaysOut()
	rig.Run(s.t, s.state("export"))
	s.clewRefuses("its state was exported")
	s.t.Log(rig.Run(s.t, s.state("export")))
	s.start(rig.Hadoop, s.rms...)

	each("under Hadoop again", func(w work) func() { return w.back })
	s.stop()
	s.refuses("export", "clew's state is outdated")
	rig.Run(s.t, s.state("import", "--dry-run"))
}

func (s *swap) state(args ...string) *exec.Cmd {
	place := []string{"--conf", s.rmConf, "--data", filepath.Join(s.Dir, s.rms[0].Name)}
	return s.Clew(slices.Concat([]string{"state"}, args, place)...)
}

func (s *swap) refuses(command, because string) {
	s.t.Helper()
	_, err := rig.Output(s.state(command))
	if err == nil || !strings.Contains(err.Error(), because) {
		s.t.Fatalf("the %s ended with %v, and should say %q", command, err, because)
	}
}

// stop uses SIGTERM, as a supervisor would. Hadoop's ResourceManager then exits with 143.
func (s *swap) stop() {
	for _, rm := range slices.Backward(s.rms) {
		if rm.Running() {
			_ = rm.Stop()
		}
	}
}

func (s *swap) start(impl rig.Impl, rms ...*rig.Daemon) {
	s.t.Helper()
	for _, rm := range rms {
		rig.Check(s.t, rm.StartAs(impl))
	}
	rig.Check(s.t, rms[0].Await("get its nodes", func() bool {
		nodes, err := s.Nodes()
		return err == nil && len(nodes) == len(s.NMs)
	}))
}

// refusal starts the first ResourceManager, and waits for a text that is new in its log.
func (s *swap) refusal(impl rig.Impl, because string) {
	s.t.Helper()
	rm := s.rms[0]
	before := len(rm.Log())
	said := func() bool { return strings.Contains(rm.Log()[before:], because) }
	_ = rm.StartAs(impl) // it may well exit before it listens
	if err := rm.Await("say "+because, said); err != nil && !said() {
		s.t.Fatal(err)
	}
}

func (s *swap) clewRefuses(because string) {
	s.t.Helper()
	s.refusal(rig.Clew, because)
	if s.rms[0].Wait() == nil {
		s.t.Fatal("clew's ResourceManager exited with 0")
	}
}

func (s *swap) hadoopStaysOut() {
	s.t.Helper()
	if len(s.rms) == 1 {
		s.refusal(rig.Hadoop, "RMStateVersionIncompatibleException")
		s.rms[0].Kill()
		return
	}
	s.refusal(rig.Hadoop, "Already in standby state")
	s.refuses("export", "a ResourceManager is running")
	s.stop()
}

// as makes a command that of the jobs' user.
func (s *swap) as(cmd *exec.Cmd) *exec.Cmd {
	if s.secured == nil {
		return cmd
	}
	return s.secured.As(jobUser, cmd)
}

func (s *swap) file(name string) string { return filepath.Join(s.shared, name) }

func (s *swap) open(gate string) { rig.WriteFiles(s.shared, map[string]string{gate: ""}) }

func (s *swap) words(name string) []string {
	text, _ := os.ReadFile(s.file(name)) // it may not be there yet
	return strings.Fields(string(text))
}

// awaitWords waits for what a job writes, and fails if its client ends first.
func (s *swap) awaitWords(client *rig.Daemon, name string, count int) {
	s.t.Helper()
	rig.Check(s.t, client.Await("write "+name, func() bool { return len(s.words(name)) >= count }))
}

// app returns nil until an application has that name.
func (s *swap) app(name string) *yarnpb.ApplicationReport {
	apps, err := s.Apps()
	rig.Check(s.t, err)
	for _, app := range apps {
		if app.GetName() == name {
			return app
		}
	}
	return nil
}

func (s *swap) awaitFirstAttemptSucceeds(name string) {
	s.t.Helper()
	rig.Eventually(s.t, name+" to end", func() bool { return rig.Ended(s.app(name)) })
	app := s.app(name)
	succeeded := app.GetFinalApplicationStatus() == yarnpb.FinalApplicationStatus_APP_SUCCEEDED
	if !succeeded || app.CurrentApplicationAttemptId.GetAttemptId() != 1 {
		s.t.Errorf("%s ended %v in %v: %s",
			name, app.GetFinalApplicationStatus(), app.CurrentApplicationAttemptId.ID(), app.GetDiagnostics())
	}
}

func call[Req, Resp any, PReq ipc.Message[Req], PResp ipc.Message[Resp]](
	s *swap, client *ipc.Client, method yarnpb.Method[Req, Resp], request *Req,
) *Resp {
	s.t.Helper()
	response, err := ipc.Call[Req, Resp, PReq, PResp](context.Background(), client, method, request)
	rig.Check(s.t, err)
	return response
}
