package cluster

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// fate sorts the fields of one struct by what becomes of them in an export and an import.
type fate struct {
	exported string // State carries them, in some form
	derived  string // Import works them out, or is given them as configuration
	idle     string // caches, buffers, and lists that are empty between batches: they decide nothing
}

// fates has every struct of the core that a Cluster can reach and that has a field of its own to hide.
// A new field goes into one of the three lists, and into export.go and the import if it is of the first.
var fates = map[string]fate{
	"cluster.Cluster": {
		exported: `sched nowMs timers appOrder finished totals nodeOrder slots freeSlots inactive labels strangers
			suspects suspectsStale recovery saving borrowing`,
		derived: "config apps nodes usableNodes nodeUpdates nodeChanges census",
		idle:    "spareContainers supplied scheduling lookup exits owed out spare",
	},
	"cluster.app": {
		exported: `attempts sched ranOn failedOn completed delivered endUnstored AppRecord repeats deliveredRepeats
			discarded state progress logs start storedAsOfMs backOff lifetime liveness write`,
		derived: "working census counted held stopping",
		idle:    "report",
	},
	"cluster.working":  {derived: "tasks masters"},
	"cluster.census":   {derived: "apps nodes usedMB usedMilliCores"},
	"cluster.standing": {derived: "kind state starting"},
	"cluster.backOff":  {exported: "grantedMs failures timer"},
	"cluster.attempt": {
		exported: `lastSeq AttemptRecord recovered endsPassedOn unstarted unanswered awaitsStops unlocalised
			session`,
		derived: "app containers",
	},
	"cluster.session": {
		exported: "registered responseID lastReply unfetched inherited resized tokens seenNodes released",
	},
	"cluster.resizeNotice": {exported: "container grown"},
	"cluster.Completion":   {exported: "Seq Attempt Exit Diagnostics reporter"},
	"cluster.container": {
		exported: "Container fetchedMs version phase cores use estimate",
		derived:  "attempt node size beat",
		idle:     "awaited preparing refused evicted",
	},
	"cluster.containerTable": {derived: "ring overflow count"},
	"cluster.node": {
		exported: `info drain suspected sweep rejoinedMs orders state total label ownLabel sched health
			containerUse nodeUse measures heardMs excusedMs silent suspicion probedMs healthChangedMs stopping
			stopWait rejoined responseID lastReply liveness drained change lending borrowing`,
		derived: "slot running listed beat active apps strangers",
		idle:    "report skim",
	},
	"cluster.skim":          {idle: "digest usedMB unreadMs"},
	"cluster.suspicion":     {exported: "failures verdict shelved untold trial timer"},
	"cluster.launchFailure": {exported: "app atMs exit proven"},
	"cluster.verdict":       {exported: "Trouble exit sinceMs lengthMs"},
	"cluster.trial":         {exported: "round left"},
	"cluster.stopping":      {exported: "attempt completion isTask giveUpMs", derived: "beat"},
	"cluster.strangers":     {exported: "running ended apps"},
	"cluster.recovery": {
		exported: "awaited masters resume giveUp held release unsure",
		derived:  "paused",
	},
	"cluster.saving":   {exported: "last waiting", idle: "dirty"},
	"cluster.savedApp": {exported: "number app"},
	"cluster.timers":   {exported: "heap", derived: "sets"},
	"cluster.timer":    {exported: "kind app node due", derived: "filed slot"},
	"cluster.moment":   {exported: "atMs order"},

	"scheduler.Scheduler": {
		exported: `nowMs seq root partitions nodes paused graceUntilMs due timers ended sweepAtMs admission placer
			holds preemption waits decisions forecaster observer`,
		derived: "NewContainer cfg windows byLabel home shared modes policy traits limits tree sleepers pacer explainer",
		idle:    "shapes stale shareVersion indexer lender delivered prefetched observe",
	},
	"scheduler.Decisions": {
		exported: "Warned",
		idle:     "Granted Grown Preempted Promoted Evicted Ledger Episodes Overdue",
	},
	"scheduler.timer":      {exported: "atMs seq kind ask leaf queue app"},
	"scheduler.queueTree":  {derived: "Scheduler queues named"},
	"scheduler.indexer":    {derived: "Scheduler", idle: "dirtyApps dirtyAccounts"},
	"scheduler.admission":  {exported: "reviews watched", derived: "Scheduler users", idle: "granted"},
	"scheduler.placer":     {exported: "places", derived: "Scheduler", idle: "freedIn"},
	"scheduler.sleepers":   {derived: "Scheduler lines"},
	"scheduler.holdKeeper": {exported: "unreserved", derived: "Scheduler"},
	"scheduler.pacer":      {derived: "Scheduler"},
	"scheduler.preemptor": {
		exported: "nextRoundMs killsDue starved shortages lastID",
		derived:  "Scheduler",
		idle:     "observing",
	},
	"scheduler.waitTracker": {exported: "waiting fresh leaves perSweep saved", derived: "Scheduler"},
	"scheduler.explainer":   {derived: "Scheduler"},
	"scheduler.partition": {
		exported: "name exclusive removed holds redeemDue anywhere paced",
		derived:  "index calc smallest nodeCount largest closed nodes reservations sleepers delayed underCount loans",
		idle:     "stale shrunk freed unfit",
	},
	"scheduler.Node": {
		exported: "open turn spec containers allowance loans",
		derived:  "Slot entry free part host rack masters holds position",
		idle:     "freed",
	},
	"scheduler.place": {exported: "nodes lines", derived: "name mark watched"},
	"scheduler.Queue": {
		exported: "path cfg children leaf dynamic accounts idleMs leafState",
		derived:  "parent position limitsApps removed appCount running",
		idle:     "share childShareVersion",
	},
	"scheduler.leafState": {
		exported: "apps users usersAtArrival",
		derived:  "maxApps activeUsers activeWeight waitingUsers admitted unadmitted waitingAMs reviewDue watched",
		idle:     "granted",
	},
	"scheduler.user": {
		exported: "name accounts",
		derived:  "weight apps unadmitted admitted asking active waiting activeWeight",
	},
	"scheduler.account": {
		exported: "part queueAccount",
		derived:  "parent app user asks inTurn ready used pending held marked entries lending",
		idle:     "dirty",
	},
	"scheduler.userAccount": {derived: "user amUsed inActive dominant inDominants"},
	"scheduler.queueAccount": {
		exported: "endedBy loadLimit am pace episode",
		derived:  "queue quota demandMB childrenDemandMB users under",
	},
	"scheduler.userSums": {derived: "active dominants", idle: "limit known"},
	"scheduler.amLimit":  {exported: "reach base users", derived: "used"},
	"scheduler.paceState": {
		exported: "untilMs credits window yieldsUntilMs parked timerMs",
	},
	"scheduler.episodeState": {exported: "sinceMs watched resumed"},
	"scheduler.runningLimit": {derived: "runningLimitKey count waiting"},
	"scheduler.App": {
		exported: "spec seq accounts stage waitsFor master asks blacklist containers waits marked likes",
		derived:  "queue user position removed asking rowCount warned extras job inJob",
		idle:     "dirty loansDirty",
	},
	"scheduler.master": {exported: "size part managed waiting charged"},
	"scheduler.appWaits": {
		exported: "class sinceMs beganMs times starting listed held overdueAtMs backOffEndMs",
		derived:  "fresh",
	},
	"scheduler.Container": {
		exported: "ID Node RequestID StartMs Priority Locality AM strict growing inNode shape askedIn Extra expected",
		derived:  "App inApp acct markedBy",
	},
	"scheduler.ask": {
		exported: `askKey seq acct shape count sinceMs strict rows cursor asleep delayedUntilMs timerMs
			declinedAtMs leads ownWatch`,
		derived: "app named marks holds noReserve linked",
	},
	"scheduler.askKey":         {exported: "requestID priority am grows"},
	"scheduler.row":            {exported: "name count strict watch", derived: "position"},
	"scheduler.watch":          {exported: "line waiting", derived: "ask"},
	"scheduler.line":           {exported: "position", derived: "lineKey waiting users one"},
	"scheduler.hold":           {exported: "ask node plan", derived: "shape"},
	"scheduler.plan":           {exported: "victims reason killAtMs"},
	"scheduler.lender":         {derived: "Scheduler", idle: "dirtyApps dirtyNodes overfull"},
	"scheduler.observer":       {exported: "seen", derived: "Scheduler"},
	"scheduler.forecaster":     {exported: "jobs idleJobs", derived: "Scheduler"},
	"scheduler.job":            {exported: "name likes", derived: "apps"},
	"scheduler.like":           {exported: "key ended", derived: "liveCount livePeaksMB"},
	"scheduler.expectedSum":    {derived: "countsMB squaredMargins"},
	"scheduler.accountLoans":   {derived: "extra claims ready masters entry masterEntry"},
	"scheduler.partitionLoans": {derived: "nodes lendableMB stretchMB"},
	"scheduler.nodeLoans": {
		exported: "offer unownedMB would",
		derived:  "expected extra inLendableMB inStretchMB entry",
		idle:     "dirty",
	},
	"scheduler.starvation": {exported: "party minShare"},
	"scheduler.shortage":   {exported: "acct record"},
}

func TestEveryFieldIsExportedOrDerived(t *testing.T) {
	unseen := maps.Clone(fates)
	inState := map[reflect.Type]bool{}
	eachType(reflect.TypeFor[State](), inState, func(typ reflect.Type) bool {
		return typ != reflect.TypeFor[Completion]() // its reporter is not part of a State
	})
	eachType(reflect.TypeFor[Cluster](), map[reflect.Type]bool{}, func(typ reflect.Type) bool {
		if typ.Kind() != reflect.Struct {
			return true
		}
		name, _, _ := strings.Cut(typ.String(), "[")
		if slices.Contains(notState, name) {
			return false
		}
		hidesField := slices.ContainsFunc(slices.Collect(typ.Fields()), func(f reflect.StructField) bool {
			return !f.IsExported()
		})
		if inState[typ] && !hidesField {
			return true // it is copied whole
		}
		f := fates[name]
		delete(unseen, name)
		declared := strings.Fields(f.exported + " " + f.derived + " " + f.idle)
		for field := range typ.Fields() {
			i := slices.Index(declared, field.Name)
			if i < 0 {
				t.Errorf("%s.%s: export and import it, or say in fates why it needs neither", name, field.Name)
				continue
			}
			declared = slices.Delete(declared, i, i+1)
		}
		if len(declared) > 0 {
			t.Errorf("%s does not have %v, or they are declared twice", name, declared)
		}
		return true
	})
	for name := range unseen {
		t.Errorf("a Cluster has no %s", name)
	}
}

// notState are the structs that only derived and idle fields hold, with all that is in them.
var notState = strings.Fields(`
	cluster.Config cluster.Effects cluster.AppReport cluster.lookup cluster.ContainerStatus cluster.owedReply
	scheduler.windowState
	scheduler.Config scheduler.traits scheduler.Episode scheduler.calculator scheduler.shape scheduler.tally
	scheduler.quota scheduler.index scheduler.entry scheduler.bound scheduler.lineKey scheduler.runningLimitKey`)

func TestAStateIsPlainData(t *testing.T) {
	eachType(reflect.TypeFor[State](), map[reflect.Type]bool{}, func(typ reflect.Type) bool {
		switch typ.Kind() {
		case reflect.Func, reflect.Interface, reflect.Chan:
			t.Errorf("a State holds a %s", typ)
		case reflect.Struct:
			for field := range typ.Fields() {
				isLost := !field.IsExported() || field.Tag.Get("json") == "-"
				if isLost && field.Name != "reporter" { // cloneFor clears it
					t.Errorf("JSON would lose %s.%s", typ, field.Name)
				}
			}
			return typ != reflect.TypeFor[Completion]()
		}
		return true
	})
}

// eachType visits a type and, unless visit returns false, those that it is made of.
func eachType(typ reflect.Type, seen map[reflect.Type]bool, visit func(reflect.Type) bool) {
	if seen[typ] {
		return
	}
	seen[typ] = true
	if !visit(typ) {
		return
	}
	switch typ.Kind() {
	case reflect.Map:
		eachType(typ.Key(), seen, visit)
		eachType(typ.Elem(), seen, visit)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		eachType(typ.Elem(), seen, visit)
	case reflect.Struct:
		for field := range typ.Fields() {
			eachType(field.Type, seen, visit)
		}
	}
}
