package recurring

import "testing"

func TestRunsOfOneJobShareAPattern(t *testing.T) {
	for want, names := range map[string][]string{
		"etl-#":           {"etl-2026-03-01", "etl-20260302", "etl-7", "etl-2026-03-01T04:00:00Z", "etl-2026-03-01 04:00"},
		"HIVE-#":          {"HIVE-0f8fad5b-d9cb-469f-a165-70867728950e", "HIVE-abcdefab-abcd-abcd-abcd-abcdefabcdef"},
		"report # full":   {"report Mon, 2 Mar 2026 full", "report  March 3rd, 2026 full", "report 04-APR-26 full"},
		"build_#_s3":      {"build_9fceb02_s3", "build_1234567_s3"},
		"streamjob#.jar":  {"streamjob4839201123.jar", "streamjob77120.jar"},
		"scheduled__#":    {"scheduled__2026-03-01T00:00:00+00:00", "scheduled__2026-03-02T00:00:00.123456+01:00"},
		"load # of March": {"load 3 of March"},
	} {
		for _, name := range names {
			if got := Pattern(name); got != want {
				t.Errorf("%q has the pattern %q, not %q", name, got, want)
			}
		}
	}
}

func TestOtherJobsStayApart(t *testing.T) {
	for _, names := range [][2]string{
		{"tpcds-q17", "tpcds-q18"}, {"model-v1", "model-v2"}, {"defaced", "effaced"}, {"market-1", "marks-1"},
		{"lemon-1", "le-1"}, {"отчёт-1", "выгрузка-1"},
	} {
		if Pattern(names[0]) == Pattern(names[1]) {
			t.Errorf("%q and %q are one job", names[0], names[1])
		}
	}
	if JobOf("ann", "SPARK", "etl") == JobOf("bob", "SPARK", "etl") {
		t.Error("two users share a job")
	}
	if JobOf("ann", "SPARK", "etl-1") != JobOf("ann", "spark", "etl-2") {
		t.Error("the case of the type splits a job")
	}
}
