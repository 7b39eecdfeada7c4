package queueconf

import (
	"testing"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

func TestLendingKeysOfTheCluster(t *testing.T) {
	for _, class := range []string{"capacity", "fair", "fifo"} {
		site := map[string]string{ClassKey: class}
		read := func() scheduler.Reclaim { return mustParse(t, conf.Of(site), Files{}).Scheduler.Reclaim }
		equal(t, class, read(), scheduler.Reclaim{Mode: scheduler.ReclaimObserve, MaxFactor: 3})
		site[ReclaimModeKey], site[ReclaimMaxFactorKey] = " ON ", "1.5"
		equal(t, class, read(), scheduler.Reclaim{Mode: scheduler.ReclaimOn, MaxFactor: 1.5})
	}
	for _, bad := range [][2]string{
		{ReclaimModeKey, "true"}, {ReclaimMaxFactorKey, "0.9"}, {ReclaimMaxFactorKey, "300"}, {ReclaimMaxFactorKey, "NaN"},
	} {
		wantProblem(t, conf.Of(map[string]string{bad[0]: bad[1]}), Files{}, false, bad[0])
	}
	wantProblem(t, conf.New(), capacityFile(halves+"clew.reclaim.mod=on"), true, "did you mean "+ReclaimModeKey)
}

func TestQueuesInheritTheirLendingKeys(t *testing.T) {
	site := conf.Of(map[string]string{
		"clew.scheduler.root.p.use-lent-memory":               "False",
		"clew.scheduler.root.p.b.use-lent-memory":             "true",
		"clew.scheduler.root.p.lent-memory-application-types": "Apache Flink, YARN",
	})
	capacity := capacityFile("root.queues=p; root.p.capacity=100; root.p.queues=a,b; " +
		"root.p.a.capacity=50; root.p.b.capacity=50")
	fair := fairFile(`<queue name="p"><clew.use-lent-memory>false</clew.use-lent-memory>
		<clew.lent-memory-application-types>Apache Flink, YARN</clew.lent-memory-application-types>
		<queue name="a"/><queue name="b"><clew.use-lent-memory>true</clew.use-lent-memory></queue></queue>`)
	types := []string{"apache flink", "yarn"}
	for _, result := range []*Result{mustParse(t, site, capacity), mustParse(t, fairSite(), fair)} {
		config := result.Scheduler
		equal(t, "a", find(config, "root.p.a").Reclaim, scheduler.QueueReclaim{OptOut: true, OtherTypes: types})
		equal(t, "b", find(config, "root.p.b").Reclaim, scheduler.QueueReclaim{OtherTypes: types})
	}
	misspelt := fairFile(`<queue name="p"><clew.use-lent-memory>flase</clew.use-lent-memory></queue>`)
	wantProblem(t, fairSite(), misspelt, false, "neither true nor false")
}

func TestAKeyUnderTheWrongPrefixIsPointedToTheRightOne(t *testing.T) {
	wantProblem(t, conf.New(), capacityFile(halves+"root.a.use-lent-memory=false"), true,
		"did you mean clew.scheduler.root.a.use-lent-memory?")
	wantProblem(t, conf.New(), capacityFile(halves+"clew.scheduler.root.a.maximum-capacity=60"), true,
		"did you mean yarn.scheduler.capacity.root.a.maximum-capacity?")
	wantProblem(t, fairSite(), fairFile(`<queue name="p"><use-lent-memory>false</use-lent-memory></queue>`), true,
		"did you mean clew.use-lent-memory?")
}
