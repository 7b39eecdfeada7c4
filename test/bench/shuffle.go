//go:build linux

package main

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

const (
	shuffleService = "mapreduce_shuffle"
	shuffleMaps    = 20 // as many as a reducer asks for in one request
	reducers       = 8
	partitionBytes = 256 << 10
)

// A shuffleJob is a MapReduce job whose maps have all run on one node.
type shuffleJob struct {
	id       string
	maps     []string
	password []byte
	host     string
	port     uint32
}

// shuffle measures a NodeManager's serving of map output from the page cache to reducers that discard it.
func shuffle(config rig.Config) ([]figure, error) {
	return withTenant(config, 1, func(c *rig.Cluster, t *tenant) ([]figure, error) {
		nm := c.NMs[0]
		job, err := t.stageJob(nm)
		if err != nil {
			return nil, err
		}
		if _, err := job.fetchFor(warmUp(config.NMs[0])); err != nil {
			return nil, err
		}
		defer profile(nm.Daemon)()
		before, err1 := nm.Usage()
		start := time.Now()
		bytes, err2 := job.fetchFor(*measureTime)
		elapsed := time.Since(start)
		after, err3 := nm.Usage()
		return []figure{
			{"MB/s", megabytes(bytes) / elapsed.Seconds(), more},
			{measure: "NM CPU per GB, ms", value: milliseconds(after.CPU-before.CPU) / megabytes(bytes) * 1024},
		}, errors.Join(err1, err2, err3)
	})
}

// stageJob gives the node the job's secret, as a task's launch does, and writes the maps' output.
func (t *tenant) stageJob(nm *rig.NodeManager) (*shuffleJob, error) {
	job := &shuffleJob{id: strings.Replace(t.ID.String(), "application", "job", 1), password: []byte(rand.Text()), host: nm.Host}
	secret := &yarnpb.Token{Identifier: token.AppendText(nil, job.id), Password: job.password, Kind: new("mapreduce.job"), Service: &job.id}
	pipe, err := newPipe()
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	response, err := t.run(pipe, &yarnpb.StringBytesMap{Key: new(shuffleService), Value: token.AppendWritable(nil, secret)})
	if err != nil {
		return nil, err
	}
	job.port = binary.BigEndian.Uint32(response.GetServicesMetaData()[0].GetValue())
	output := mapOutput()
	for i := range shuffleMaps {
		job.maps = append(job.maps, fmt.Sprintf("%s_m_%06d_0", strings.Replace(job.id, "job", "attempt", 1), i))
		rig.GiveToUser(rig.WriteFiles(filepath.Join(nm.LocalDir, "usercache", t.User, "appcache", t.ID.String(), "output", job.maps[i]), output))
	}
	return job, nil
}

func mapOutput() map[string]string {
	var index []byte
	for i := range uint64(reducers) {
		for _, field := range []uint64{i * partitionBytes, partitionBytes, partitionBytes} {
			index = binary.BigEndian.AppendUint64(index, field)
		}
	}
	index = binary.BigEndian.AppendUint64(index, uint64(crc32.ChecksumIEEE(index)))
	return map[string]string{"file.out": strings.Repeat("x", reducers*partitionBytes), "file.out.index": string(index)}
}

// fetchFor has every reducer fetch its partitions over and over.
func (j *shuffleJob) fetchFor(d time.Duration) (bytes int, err error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: reducers}, Timeout: rig.Patience}
	defer client.CloseIdleConnections()
	var total atomic.Int64
	group, failed := errgroup.WithContext(context.Background())
	end := time.Now().Add(d)
	for reducer := range reducers {
		group.Go(func() (err error) {
			for buffer := make([]byte, partitionBytes); err == nil && failed.Err() == nil && time.Now().Before(end); {
				err = j.fetch(client, reducer, buffer)
				total.Add(shuffleMaps * partitionBytes)
			}
			return err
		})
	}
	err = group.Wait()
	return int(total.Load()), err
}

func (j *shuffleJob) fetch(client *http.Client, reducer int, buffer []byte) error {
	target := fmt.Sprintf("/mapOutput?job=%s&reduce=%d&map=%s", j.id, reducer, strings.Join(j.maps, ","))
	request, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s:%d%s", j.host, j.port, target), nil)
	if err != nil {
		return err
	}
	mac := hmac.New(sha1.New, j.password)
	fmt.Fprintf(mac, "%d%s", j.port, target)
	request.Header = http.Header{"name": {"mapreduce"}, "version": {"1.0.0"}, "UrlHash": {base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The wrapper hides Discard's own ReadFrom, whose small buffer would make the reducers the bottleneck.
	got, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
	if err == nil && (response.StatusCode != http.StatusOK || got < shuffleMaps*partitionBytes) {
		err = fmt.Errorf("a fetch got %s and %d bytes", response.Status, got)
	}
	return err
}
