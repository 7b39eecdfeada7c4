package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

// stream is a kind of record. Each has its own files, so that a query reads only what it needs.
type stream string

// The first four are kept as long as the figures, and the others as long as the detail.
const (
	figuresStream  stream = "figures"
	lendingStream  stream = "lending"
	accountsStream stream = "accounts"
	gapsStream     stream = "gaps"
	outcomesStream stream = "outcomes"
	appsStream     stream = "apps"
	ledgerStream   stream = "ledger"
	useStream      stream = "use"
	nodesStream    stream = "nodes"
)

func (s stream) isDetail() bool {
	return s != figuresStream && s != lendingStream && s != accountsStream && s != gapsStream
}

// A file starts with fileMagic, and then has frames: the length and checksum of the compressed payload, the
// period that it is about, and the payload. A process appends only to files that it created and has had no
// error on, so a torn frame can only be a file's last.
const (
	fileMagic     = "clew history 1\n"
	headerBytes   = 24
	maxFrameBytes = 256 << 20
	dayLayout     = "20060102"
	hourLayout    = "2006010215"
)

type frame struct {
	stream       stream
	fromMs, toMs int64
	// hourMs is, for applications, the hour in which they were submitted. It lets an export sort an hour at a time.
	hourMs  int64
	payload []byte
}

// file is named stream-day-hour-writer.log, where day is that of its frames' toMs, in UTC.
type file struct {
	path          string
	stream        stream
	dayMs, hourMs int64
	bytes         int64
	modifiedMs    int64
}

func (f file) name() string { return filepath.Base(f.path) }

type directory struct {
	path string
	// appending is held while a file grows, and guards writer.
	appending sync.Mutex
	// writer is part of the names of the files that this process appends to.
	writer string
	// appends is raised before and after each append, so it is odd during one.
	appends atomic.Int64
	index   index
	owed    owed

	log *slog.Logger
	// reported holds the paths of the files whose damage has been logged.
	reported sync.Map
}

func (d *directory) append(f *frame) (int64, error) {
	d.appending.Lock()
	defer d.appending.Unlock()
	if d.isRemoved(d.nameFor(f)) {
		d.writer = "" // a new file of the same name would hide the loss
	}
	if d.writer == "" {
		if err := os.MkdirAll(d.path, 0o700); err != nil {
			return 0, err
		}
		d.writer = strings.ToLower(rand.Text()[:8])
	}
	name, data := d.nameFor(f), encodeFrame(f)
	d.appends.Add(1)
	err := appendFile(filepath.Join(d.path, name), data)
	d.appends.Add(1)
	if err != nil {
		d.writer = ""
	} else if !d.index.has(name) {
		_, _ = d.takeStock() // a query meets the same error, and reports it
	}
	return int64(len(data)), err
}

func (d *directory) nameFor(f *frame) string {
	day, hour := time.UnixMilli(f.toMs).UTC(), time.UnixMilli(f.hourMs).UTC()
	return fmt.Sprintf("%s-%s-%s-%s.log", f.stream, day.Format(dayLayout), hour.Format(hourLayout), d.writer)
}

func (d *directory) isAppendedTo(f file) bool {
	d.appending.Lock()
	defer d.appending.Unlock()
	return strings.HasSuffix(f.path, "-"+d.writer+".log")
}

func (d *directory) isRemoved(name string) bool {
	_, err := os.Stat(filepath.Join(d.path, name))
	return errors.Is(err, fs.ErrNotExist) && d.index.has(name)
}

func encodeFrame(f *frame) []byte {
	packed := s2.Encode(nil, f.payload)
	data := make([]byte, 8, headerBytes+len(packed))
	data = binary.BigEndian.AppendUint64(data, uint64(f.fromMs))
	data = append(binary.BigEndian.AppendUint64(data, uint64(f.toMs)), packed...)
	binary.BigEndian.PutUint32(data, uint32(len(packed)))
	binary.BigEndian.PutUint32(data[4:], crc32.ChecksumIEEE(data[8:]))
	return data
}

func appendFile(path string, data []byte) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := out.Stat()
	if err == nil && info.Size() == 0 {
		if _, err = out.WriteString(fileMagic); err != nil {
			defer os.Remove(path) // a full disk must not collect empty files
		}
	}
	if err == nil {
		_, err = out.Write(data)
	}
	return errors.Join(err, out.Close())
}

// list returns history's files, oldest first. It leaves out anything else that lies in the directory.
func (d *directory) list() (files []file, err error) {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		f, ok := d.fileNamed(entry.Name())
		if info, err := entry.Info(); ok && err == nil {
			f.bytes = info.Size()
			f.modifiedMs = info.ModTime().UnixMilli()
			files = append(files, f)
		}
	}
	slices.SortFunc(files, compareFiles)
	return files, err
}

func compareFiles(a, b file) int {
	return cmp.Or(cmp.Compare(a.dayMs, b.dayMs), cmp.Compare(a.path, b.path))
}

// fileNamed returns what a name says of a file, if it is one of history's.
func (d *directory) fileNamed(name string) (file, bool) {
	parts := strings.Split(name, "-")
	if len(parts) != 4 || !strings.HasSuffix(parts[3], ".log") {
		return file{}, false
	}
	day, dayErr := time.Parse(dayLayout, parts[1])
	hour, hourErr := time.Parse(hourLayout, parts[2])
	f := file{path: filepath.Join(d.path, name), stream: stream(parts[0]), dayMs: day.UnixMilli(), hourMs: hour.UnixMilli()}
	return f, dayErr == nil && hourErr == nil
}

// period is a stretch of time that includes its start and not its end.
type period struct{ fromMs, toMs int64 }

func (p period) holds(atMs int64) bool { return p.fromMs <= atMs && atMs < p.toMs }

// filesOf returns the files of a stream that may have frames which touch a period.
func (d *directory) filesOf(s stream, p period) ([]file, error) {
	files, err := d.list()
	return slices.DeleteFunc(files, func(f file) bool {
		switch {
		case f.stream != s || f.dayMs+human.DayMs <= p.fromMs:
			return true
		case s == appsStream:
			return f.hourMs >= p.toMs
		}
		return s != gapsStream && f.dayMs >= p.toMs+human.DayMs
	}), err
}

// scan visits a stream's frames that touch a period, in no particular order. It passes over damage.
func (d *directory) scan(ctx context.Context, s stream, p period, visit func(*frame) error) error {
	files, err := d.filesOf(s, p)
	for i := 0; i < len(files) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), d.scanFile(files[i], p, visit))
	}
	return err
}

func (d *directory) scanFile(f file, p period, visit func(*frame) error) error {
	var payload []byte
	_, err := d.read(f, func(about period, packed []byte) (err error) {
		if !about.touches(p) {
			return nil
		}
		payload, err = s2.Decode(payload[:cap(payload)], packed)
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		return visit(&frame{stream: f.stream, fromMs: about.fromMs, toMs: about.toMs, payload: payload})
	})
	return err
}

// survey returns the gaps that a stream's damaged, missing and uncopied files leave in a period. It tells sound what
// each other frame is about.
func (d *directory) survey(ctx context.Context, s stream, p period, sound func(period)) (gaps []trace.Gap, err error) {
	gaps, err = d.removals(s, p)
	if err != nil {
		return nil, err
	}
	uncopied, err := d.uncopied(s, p)
	if err != nil {
		return nil, err
	}
	gaps = append(gaps, uncopied...)
	files, err := d.filesOf(s, p)
	for i := 0; i < len(files) && err == nil; i++ {
		var lost []period
		lost, err = d.read(files[i], func(about period, _ []byte) error {
			if about.touches(p) {
				sound(about)
			}
			return ctx.Err()
		})
		for _, about := range lost {
			if about.touches(p) {
				reason := files[i].name() + " is damaged"
				gaps = append(gaps, trace.Gap{FromMs: about.fromMs, ToMs: about.toMs + 1, Reason: reason})
			}
		}
	}
	return gaps, err
}

// touches is for the period of a frame, which includes its end.
func (p period) touches(other period) bool { return p.toMs >= other.fromMs && p.fromMs < other.toMs }
