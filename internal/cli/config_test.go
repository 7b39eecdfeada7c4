package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/daemon"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/node/nodemanager"
	"github.com/clew-project/clew/internal/observe"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

func readAsDaemons(probe *conf.Config) {
	for _, read := range daemon.SiteReaders {
		read(probe)
	}
}

// quietSite is one that both daemons start on, at free ports of loopback.
func quietSite() map[string]string {
	site := map[string]string{
		"yarn.nodemanager.webapp.address": "127.0.0.1:0", "mapreduce.shuffle.port": "0", "clew.nodemanager.cgroups": "off",
	}
	for _, service := range daemon.RMServices {
		site[service.Key] = "127.0.0.1:0"
	}
	return site
}

func writeSite(t *testing.T, site map[string]string) (dir string) {
	dir = t.TempDir()
	if err := conf.Of(site).WriteFile(filepath.Join(dir, "yarn-site.xml")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func checkSite(t *testing.T, dir string) conf.Problems {
	cmd := newCheckCommand()
	cmd.Flags().String("conf", dir, "")
	_ = cmd.Flags().Set("nodes", "4x64g:16")
	problems, _, err := checkPath(cmd, dir)
	if err != nil {
		t.Fatal(err)
	}
	return problems
}

// startAndStop returns the first daemon's refusal.
func startAndStop(t *testing.T, site *conf.Config, log *slog.Logger) error {
	if err := observe.CheckSettings(site).Err(); err != nil { // A started observer would call out.
		return err
	}
	rm, err := daemon.StartResourceManager(func() (*conf.Config, error) { return site, nil }, t.TempDir(), log)
	if err != nil {
		return err
	}
	defer rm.Close()
	data := t.TempDir()
	if err := os.Chmod(filepath.Dir(data), 0o755); err != nil { // a root NodeManager's containers must get through
		t.Fatal(err)
	}
	nm, err := nodemanager.Start(nodemanager.Options{Conf: site, DataDir: data, Log: log})
	if err == nil {
		daemon.LogIdleNodeKeys(log, site)
		_ = nm.Close()
	}
	return err
}

// A random value in one of these could make a daemon listen, connect, write or run something outside the test.
var reachesOutside = regexp.MustCompile(`(?i)address|host|port\b|endpoint|network|dir|path|file|keytab|script|plugin|` +
	`gpu|cgroups|defaultFS|^dfs\.|url|uri|class$`)

// siteMaker draws from the keys that the daemons read, and so tries a new key without being told of it.
type siteMaker struct {
	*rand.Rand
	keys []string
	// features are settings that belong together, good and bad.
	features []map[string]string
}

func newSiteMaker(t *testing.T) *siteMaker {
	keys := slices.AppendSeq(conf.New().Asked(readAsDaemons), maps.Keys(conf.New().AskedIf(readAsDaemons)))
	slices.Sort(keys)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	listener.Close()
	const lan = "192.0.2.10" // reserved for examples, and only ever named as where to listen
	free, absent := "127.0.0.1:"+port, filepath.Join(t.TempDir(), "absent")
	t.Setenv("KRB5_CONFIG", os.DevNull)
	return &siteMaker{Rand: rand.New(rand.NewPCG(1, 2)), keys: slices.DeleteFunc(keys, reachesOutside.MatchString), features: []map[string]string{
		{"yarn.resourcemanager.bind-host": lan},
		{"yarn.nodemanager.bind-host": lan},
		{"yarn.resourcemanager.bind-host": "localhost"},
		{conf.RMClient.Key: free, conf.RMAdmin.Key: free},
		{"yarn.nodemanager.address": free, "yarn.nodemanager.webapp.address": free},
		{"yarn.nodemanager.aux-services": "mapreduce_shuffle"},
		{"yarn.log-aggregation-enable": "true", "yarn.nodemanager.remote-app-log-dir": "file://" + t.TempDir()},
		{"yarn.resourcemanager.scheduler.class": "fair"},
		{"yarn.resourcemanager.nodes.include-path": absent},
		{"yarn.resourcemanager.nodes.exclude-path": absent},
		{"yarn.http.policy": "HTTPS_ONLY"},
		{"hadoop.security.authentication": "kerberos", "yarn.resourcemanager.keytab": absent, "yarn.nodemanager.keytab": absent},
	}}
}

func (m *siteMaker) next(feature int) map[string]string {
	values := []string{"true", "false", "0", "-1", "7", "2000", "0.5", "30s", "two words", "99999999999999999999"}
	site := quietSite()
	if feature < len(m.features) {
		maps.Copy(site, m.features[feature])
		return site
	}
	if m.IntN(2) == 0 {
		maps.Copy(site, m.features[m.IntN(len(m.features))])
	}
	for range 1 + m.IntN(3) {
		site[m.keys[m.IntN(len(m.keys))]] = values[m.IntN(len(values))]
	}
	return site
}

func TestCheckAgreesWithStart(t *testing.T) {
	maker, sites, started := newSiteMaker(t), 40, 0
	if os.Getenv("CLEW_TEST_SLOW") != "" {
		sites = 500
	}
	for i := range sites {
		settings := maker.next(i)
		dir := writeSite(t, settings)
		problems := checkSite(t, dir)
		site, err := conf.Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		refusal := startAndStop(t, site, slog.New(slog.DiscardHandler))
		stops := slices.ContainsFunc(problems, func(p conf.Problem) bool { return !p.Warning || strings.HasPrefix(p.Message, "would stop") })
		if stops != (refusal != nil) {
			t.Errorf("%v\nthe start: %v\nthe check: %v", settings, refusal, problems)
		}
		if refusal == nil {
			started++
		}
		for _, p := range problems {
			if slices.Contains(maker.keys, p.Key) && strings.HasPrefix(p.Message, "is not ") {
				t.Errorf("%v\nthe daemons read this key: %v", settings, p)
			}
		}
	}
	if started < sites/5 || started > sites*4/5 {
		t.Errorf("%d of %d sites started, which tries one side too little", started, sites)
	}
}

// If a daemon reads a key that daemon.SiteReaders do not, `config check` tells users that it is not honoured.
func TestCheckKnowsEveryKeyOfAStart(t *testing.T) {
	site := conf.Of(quietSite())
	known := site.Asked(readAsDaemons)
	used := site.Asked(func(probe *conf.Config) {
		if err := startAndStop(t, probe, slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
	})
	for _, key := range used {
		if !slices.Contains(known, key) && !queueconf.Owns(key) && !slices.Contains(queueconf.ClusterKeys(), key) {
			t.Errorf("no CheckSettings reads %s", key)
		}
	}
}

func TestCheckAndStartExplainIdleKeys(t *testing.T) {
	site, want := quietSite(), map[string]string{
		"clew.store.etcd.lease":                                                "takes effect only when clew.store.etcd.endpoints is set",
		"yarn.resourcemanager.keytab":                                          "takes effect only when hadoop.security.authentication is kerberos",
		"yarn.resourcemanager.ha.automatic-failover.enabled":                   "takes effect only when yarn.resourcemanager.ha.enabled is true and",
		"yarn.nodemanager.remote-app-log-dir":                                  "takes effect only when yarn.log-aggregation-enable is true",
		"yarn.nodemanager.resource.memory":                                     "is not honoured; did you mean yarn.nodemanager.resource.memory-mb?",
		"yarn.nodemanager.disk-health-checker.max-disk-utilization-percentage": "is not honoured; did you mean yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk",
		"yarn.resourcemanager.reservation-system.enable":                       "is not honoured",
	}
	for key := range want {
		site[key] = "true"
	}
	site["yarn.nodemanager.aux-services"] = "mapreduce.shuffle"
	want["yarn.nodemanager.aux-services"] = "MapReduce's tasks are refused while the shuffle is called mapreduce.shuffle; did you mean mapreduce_shuffle?"
	dir := writeSite(t, site)
	loaded, err := conf.Load(dir)
	var log strings.Builder
	if err == nil {
		err = startAndStop(t, loaded, slog.New(slog.NewTextHandler(&log, nil)))
	}
	if err != nil {
		t.Fatal(err)
	}
	for who, said := range map[string]string{"check": fmt.Sprint(checkSite(t, dir)), "start": log.String()} {
		for key, message := range want {
			if strings.Count(said, key+": "+message) != 1 {
				t.Errorf("the %s does not say once that %s %s:\n%s", who, key, message, said)
			}
		}
	}
}

func TestStartNamesIdleShuffleKeys(t *testing.T) {
	dir := writeSite(t, map[string]string{"yarn.nodemanager.aux-services": "mapreduce_shuffle"})
	mapred := conf.Of(map[string]string{"mapreduce.shuffle.port": "1", "mapreduce.shuffle.max.threads": "1"})
	site, err := conf.Load(dir)
	if err := errors.Join(err, mapred.WriteFile(filepath.Join(dir, "mapred-site.xml"))); err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	daemon.LogIdleNodeKeys(slog.New(slog.NewTextHandler(&log, nil)), site)
	if strings.Count(log.String(), "WARN") != 1 || !strings.Contains(log.String(), "max.threads: is not honoured") {
		t.Error(log.String())
	}
}
