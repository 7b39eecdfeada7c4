package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/node/nodemanager"
)

func TestListingNamesEachNodeWhoseLogsItLacks(t *testing.T) {
	end := time.Now()
	app := client.App{ID: client.AppID{ClusterMs: 1, Seq: 1}, State: client.StateFinished, Finished: end}
	other := client.NodeID{Host: "other", Port: 1}
	for name, c := range map[string]struct {
		state    string // of the other node, whose port is closed
		ran, may bool
		uploaded time.Time
		damage   string
		want     string
	}{
		"down":                   {state: "RUNNING", ran: true, want: "missing from other:1: no answer"},
		"down and of no concern": {state: "RUNNING"},
		"lost":                   {state: "LOST", ran: true, want: "the node is LOST, and has uploaded none"},
		"lost, perhaps":          {state: "LOST", may: true, want: "may have run there"},
		"forgotten":              {ran: true, want: "no longer in the cluster"},
		"lost after its upload":  {state: "LOST", ran: true, uploaded: end},
		"lost while it rolled":   {state: "LOST", ran: true, uploaded: end.Add(-time.Hour), want: "before the application's end"},
		"shut down":              {state: "SHUTDOWN", ran: true, uploaded: end.Add(-time.Hour)},
		"damaged upload":         {state: "LOST", ran: true, uploaded: end, damage: "a is damaged", want: "the uploads: a is damaged"},
	} {
		live := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			const entry = `{"container": "container_1_0001_01_00000%d", "node": %q, "uploadedMs": %d, "files": [{"name": "stdout"}]}`
			entries := fmt.Sprintf(entry, 1, "live:1", 0)
			if r.URL.Query().Get("aggregated") == "true" && !c.uploaded.IsZero() {
				w.Header().Set("Clew-Incomplete", c.damage)
				entries += "," + fmt.Sprintf(entry, 2, other, c.uploaded.UnixMilli())
			}
			fmt.Fprintf(w, "[%s]", entries)
		}))
		closed := httptest.NewServer(nil)
		closed.Close()
		cluster, err := client.New(client.Config{})
		check(err)
		logs, err := cluster.LogsFrom(t.Context(), app, []client.LogSource{
			{Node: client.Node{ID: other, State: c.state, Web: closed.Listener.Addr().String()}, Ran: c.ran, MayHaveRun: c.may},
			{Node: client.Node{ID: client.NodeID{Host: "live", Port: 1}, State: "RUNNING", Web: live.Listener.Addr().String()}, Ran: true},
		})
		lacks, missing := errors.AsType[client.MissingLogs](err)
		if missing && c.damage == "" && (len(lacks[0].Partial) == 0) != c.uploaded.IsZero() {
			t.Errorf("%s: the containers with a part of their logs are %v", name, lacks[0].Partial)
		}
		if missing != (c.want != "") || !strings.Contains(fmt.Sprint(err), c.want) || len(logs) == 0 || (len(logs) == 1) != c.uploaded.IsZero() {
			t.Errorf("%s: got %v and %v, want %q", name, logs, err, c.want)
		}
		check(cluster.Close())
		live.Close()
	}
}

func TestANodeThatKnowsNoneOfItsContainersIsMissed(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	defer node.Close()
	cluster, err := client.New(client.Config{})
	check(err)
	defer cluster.Close()
	app := client.App{ID: client.AppID{ClusterMs: 1, Seq: 1}, State: client.StateFinished}
	for _, ran := range []bool{false, true} {
		source := client.LogSource{Node: client.Node{State: "RUNNING", Web: node.Listener.Addr().String()}, Ran: ran, MayHaveRun: true}
		_, err = cluster.LogsFrom(t.Context(), app, []client.LogSource{source})
		if strings.Contains(fmt.Sprint(err), "neither their logs nor a record") != ran {
			t.Errorf("where it ran is %v, got %v", ran, err)
		}
	}
}

func TestLogsInADamagedUploadAreNotJustCalledLeftOut(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("aggregated") == "true" {
			w.Header().Set("Clew-Incomplete", "damaged")
		}
		fmt.Fprint(w, `[{"container": "container_1_0001_01_000001", "wrote": ["stdout"], "ifGone": "left out"}]`)
	}))
	defer node.Close()
	cluster, err := client.New(client.Config{})
	check(err)
	defer cluster.Close()
	app := client.App{ID: client.AppID{ClusterMs: 1, Seq: 1}, State: client.StateFinished}
	_, err = cluster.LogsFrom(t.Context(), app, []client.LogSource{
		{Node: client.Node{State: "RUNNING", Web: node.Listener.Addr().String()}, Ran: true},
	})
	if !strings.Contains(fmt.Sprint(err), "in an upload that cannot be read") {
		t.Errorf("got %v", err)
	}
}

func TestNodeThatLeftIsMissedOnlyByItsApplications(t *testing.T) {
	site := rmOptions.Conf.Clone()
	site.Set("yarn.nodemanager.resource.memory-mb", "2048") // only it has room for the first task
	options := nodemanager.Options{Conf: site, DataDir: t.TempDir(), Log: rmOptions.Log, Personal: true, Throwaway: true}
	leaver, err := nodemanager.Start(options)
	check(err)
	defer leaver.Close()
	<-leaver.Registered()
	run := func(size client.Resource) (*job, client.App) {
		j := startJob(t)
		j.ask(client.Ask{Size: size, Count: 1})
		j.await(1, 0)
		check(j.Start(j.ctx, j.granted[0], client.Launch{Command: []string{"echo", "line"}}))
		j.await(1, 1)
		app, err := j.client.App(j.ctx, j.id)
		check(err)
		return j, app
	}
	j, app := run(client.Resource{MemoryMB: 2048, VCores: 1})
	check(leaver.Close())
	_, err = j.client.Logs(j.ctx, app)
	if missing, _ := errors.AsType[client.MissingLogs](err); len(missing) != 1 || missing[0].Node != leaver.ID().String() {
		t.Errorf("got %v", err)
	}
	j, app = run(small)
	if logs, err := j.client.Logs(j.ctx, app); len(logs) == 0 || err != nil {
		t.Errorf("an application that ran elsewhere has %v, %v", logs, err)
	}
}
