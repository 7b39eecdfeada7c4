package versions

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// maxPackedBytes keeps a version's record below etcd's default limit. XML shrinks to about a twentieth.
const maxPackedBytes = 1 << 20

// Content is what a version holds: the scheduler's own file, and the scheduler's keys from the site files.
type Content struct {
	Files queueconf.Files `json:"files"`
	Site  []conf.Property `json:"site"`
}

// ContentOf returns the content of a configuration that has been loaded.
func ContentOf(loaded *queueconf.Result) Content {
	return Content{loaded.Files, versionedKeys(loaded.Site)}
}

func versionedKeys(site *conf.Config) []conf.Property {
	return slices.DeleteFunc(site.Properties(), func(p conf.Property) bool { return !isVersioned(p.Key) })
}

// isVersioned leaves out what takes a restart, and yarn.acl.enable, which no rollback should turn off.
func isVersioned(key string) bool {
	return key != "yarn.scheduler.fair.allocation.file" && (queueconf.Owns(key) || strings.HasPrefix(key, "yarn.scheduler.") ||
		strings.HasPrefix(key, "yarn.resourcemanager.scheduler.monitor.") || key == "yarn.cluster.max-application-priority")
}

// Over returns a site whose scheduler keys are the content's. Defaults that code has set stay underneath.
func (c Content) Over(site *conf.Config) *conf.Config {
	site = site.Clone()
	for _, key := range site.Keys("") {
		if isVersioned(key) && site.Origin(key).File != "" {
			site.Unset(key)
		}
	}
	for _, p := range c.Site {
		if isVersioned(p.Key) {
			site.Put(p)
		}
	}
	return site
}

// Parse validates the content, with a site for the keys that it does not hold.
func (c Content) Parse(site *conf.Config) (*queueconf.Result, error) {
	return queueconf.Parse(c.Over(site), c.Files)
}

// Text returns the scheduler's own file.
func (c Content) Text() []byte { return c.Files.Content[c.Files.Main] }

// Included returns the other files, by their paths from the directory of the scheduler's own.
func (c Content) Included() map[string][]byte {
	files := map[string][]byte{}
	for name, data := range c.Files.Content {
		if name != c.Files.Main {
			files[strings.TrimPrefix(name, filepath.Dir(c.Files.Main)+"/")] = data
		}
	}
	return files
}

// SiteText returns the site keys as sorted lines of key=value.
func (c Content) SiteText() (text []byte) {
	for _, p := range c.sortedSite() {
		text = fmt.Appendf(text, "%s=%s\n", p.Key, p.Value)
	}
	return text
}

func (c Content) sortedSite() []conf.Property {
	return slices.SortedFunc(slices.Values(c.Site), func(a, b conf.Property) int { return strings.Compare(a.Key, b.Key) })
}

// Patch returns the lines that differ, as a unified diff. The names follow each file's in the headers.
func Patch(old, next Content, oldName, nextName string) string {
	patch := func(what string, old, next []byte) string {
		return udiff.Unified(what+" "+oldName, what+" "+nextName, string(old), string(next))
	}
	text := patch("scheduler file", old.Text(), next.Text())
	before, after := old.Included(), next.Included()
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		text += patch(name, before[name], after[name])
	}
	return text + patch("site keys", old.SiteText(), next.SiteText())
}

// fingerprint tells contents apart, whatever their files are called.
type fingerprint struct{ Files, Site string }

func (c Content) fingerprint() fingerprint {
	files, site := sha256.New(), sha256.New()
	fmt.Fprintf(files, "%q", c.Text())
	for _, data := range slices.SortedFunc(maps.Values(c.Files.Content), bytes.Compare) {
		fmt.Fprintf(files, "%q", data)
	}
	for _, p := range c.sortedSite() {
		fmt.Fprintf(site, "%q%q", p.Key, p.Value)
	}
	return fingerprint{fmt.Sprintf("%x", files.Sum(nil)[:16]), fmt.Sprintf("%x", site.Sum(nil)[:16])}
}

// packedContent has the files outside the JSON, whose base64 would compress badly.
type packedContent struct {
	Main  string
	Sizes map[string]int
	Site  []conf.Property
}

func (c Content) pack() ([]byte, error) {
	var packed bytes.Buffer
	header := packedContent{c.Files.Main, map[string]int{}, c.Site}
	var files []byte
	for _, name := range slices.Sorted(maps.Keys(c.Files.Content)) {
		header.Sizes[name], files = len(c.Files.Content[name]), append(files, c.Files.Content[name]...)
	}
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // nothing here can fail: the level is valid, and the target is memory
	_ = json.NewEncoder(zip).Encode(header)
	_, _ = zip.Write(files)
	_ = zip.Close()
	if packed.Len() > maxPackedBytes {
		return nil, fmt.Errorf("the configuration takes %d bytes compressed, and a stored version is limited to %d", packed.Len(), maxPackedBytes)
	}
	return packed.Bytes(), nil
}

func unpack(packed []byte) (Content, error) {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return Content{}, err
	}
	data, err := io.ReadAll(io.LimitReader(zip, 2*conf.MaxFileBytes))
	line, files, _ := bytes.Cut(data, []byte("\n"))
	var header packedContent
	if err == nil {
		err = json.Unmarshal(line, &header)
	}
	content := Content{queueconf.Files{Main: header.Main, Content: map[string][]byte{}}, header.Site}
	for _, name := range slices.Sorted(maps.Keys(header.Sizes)) {
		size := header.Sizes[name]
		if size < 0 || size > len(files) {
			return Content{}, io.ErrUnexpectedEOF
		}
		content.Files.Content[name], files = files[:size:size], files[size:]
	}
	return content, err
}
