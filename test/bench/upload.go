//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// uploadingSparkJob is sparkJob as people submit it: Spark zips its jars and uploads them each time.
func uploadingSparkJob(config rig.Config) ([]figure, error) {
	return withCluster(config, func(c *rig.Cluster) ([]figure, error) {
		figures, err := timeJobOn(c, true, sumsJob(rig.Props{"spark.yarn.jars": ""}))
		if err != nil {
			return nil, err
		}
		waited := figure{"its containers' waits for their files, added up, ms", 0, neither}
		if config.RM == rig.Clew { // Hadoop's mean is over its last few seconds only
			waited.value, err = localizingMsPerJob(c)
		}
		return append(figures, waited), err
	})
}

// localizingMsPerJob returns how long the containers of one job have waited for their files, on average over the jobs.
func localizingMsPerJob(c *rig.Cluster) (float64, error) {
	var total float64
	for _, nm := range c.NMs {
		ms, err := localizingMs(nm)
		if err != nil {
			return 0, err
		}
		total += ms
	}
	return total / float64(*repeats), nil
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
