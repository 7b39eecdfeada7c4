//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// uploadingSparkJob is sparkJob as people submit it: Spark zips its jars and uploads them each time.
func uploadingSparkJob(config rig.Config) ([]figure, error) {
	script := rig.Share(filepath.Join(rig.ModuleDir(), "test", "bench", "testdata", "sums.py"))
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		figures, err := timeJobOn(c, true, func(c *rig.Cluster) *exec.Cmd {
			return c.SparkSubmit("cluster", rig.Props{"spark.yarn.jars": ""}, script)
		})
		waited := figure{"its containers' waits for their files, added up, ms", 0, neither}
		for _, nm := range c.NMs {
			if err == nil && config.RM == rig.Clew { // Hadoop's mean is over its last few seconds only
				var ms float64
				ms, err = localizingMs(nm)
				waited.value += ms / float64(*repeats)
			}
		}
		return append(figures, waited), err
	})
}

// localizingMs returns how long a node's containers have waited for their files.
func localizingMs(nm *rig.NodeManager) (float64, error) {
	client := http.Client{Timeout: 10 * time.Second}
	response, err := client.Get("http://" + nm.Web + "/jmx?qry=Hadoop:service=NodeManager,name=NodeManagerMetrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Beans []struct{ LocalizationDurationMillisNumOps, LocalizationDurationMillisAvgTime float64 }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	if err != nil {
		return 0, err
	}
	if len(answer.Beans) != 1 {
		return 0, fmt.Errorf("%s has %d beans of NodeManagerMetrics", nm.Web, len(answer.Beans))
	}
	return answer.Beans[0].LocalizationDurationMillisNumOps * answer.Beans[0].LocalizationDurationMillisAvgTime, nil
}
