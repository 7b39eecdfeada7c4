package history

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/clew-project/clew/internal/human"
)

// stream is a kind of record. Each has its own files, so that a query reads only what it needs.
type stream string

// The first three are kept as long as the figures, and the others as long as the detail.
const (
	figuresStream  stream = "figures"
	accountsStream stream = "accounts"
	gapsStream     stream = "gaps"
	outcomesStream stream = "outcomes"
	appsStream     stream = "apps"
	ledgerStream   stream = "ledger"
	nodesStream    stream = "nodes"
)

func (s stream) isDetail() bool { return s != figuresStream && s != accountsStream && s != gapsStream }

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
}

type directory struct {
	path string
	// writer is part of the names of the files that this process appends to.
	writer string
}

func (d *directory) append(f *frame) (int64, error) {
	if d.writer == "" {
		if err := os.MkdirAll(d.path, 0o700); err != nil {
			return 0, err
		}
		d.writer = strings.ToLower(rand.Text()[:8])
	}
	name := fmt.Sprintf("%s-%s-%s-%s.log", f.stream, time.UnixMilli(f.toMs).UTC().Format(dayLayout), time.UnixMilli(f.hourMs).UTC().Format(hourLayout), d.writer)
	data := encodeFrame(f)
	err := appendFile(filepath.Join(d.path, name), data)
	if err != nil {
		d.writer = ""
	}
	return int64(len(data)), err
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
		parts := strings.Split(entry.Name(), "-")
		if len(parts) != 4 || !strings.HasSuffix(parts[3], ".log") {
			continue
		}
		day, dayErr := time.Parse(dayLayout, parts[1])
		hour, hourErr := time.Parse(hourLayout, parts[2])
		if info, err := entry.Info(); cmp.Or(dayErr, hourErr, err) == nil {
			files = append(files, file{filepath.Join(d.path, entry.Name()), stream(parts[0]), day.UnixMilli(), hour.UnixMilli(), info.Size()})
		}
	}
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.dayMs, b.dayMs) })
	return files, err
}

// period is a stretch of time that includes its start and not its end.
type period struct{ fromMs, toMs int64 }

func (p period) holds(atMs int64) bool { return p.fromMs <= atMs && atMs < p.toMs }

// scan visits a stream's frames that touch a period, in no particular order. Without payloads it reads only their headers.
func (d *directory) scan(ctx context.Context, s stream, p period, payloads bool, visit func(*frame) error) error {
	files, err := d.list()
	for _, f := range files {
		if f.stream == s && f.dayMs+human.DayMs > p.fromMs && (f.dayMs < p.toMs+human.DayMs || s == gapsStream) && err == nil {
			err = cmp.Or(ctx.Err(), f.scan(p, payloads, visit))
		}
	}
	return err
}

func (f file) scan(p period, payloads bool, visit func(*frame) error) error {
	opened, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just expired
	} else if err != nil {
		return err
	}
	defer opened.Close()
	in := bufio.NewReaderSize(opened, 64<<10)
	magic := make([]byte, len(fileMagic))
	if _, err := io.ReadFull(in, magic); err != nil || !strings.HasPrefix(string(magic), "clew history ") {
		return ignoreTorn(err)
	} else if string(magic) != fileMagic {
		return fmt.Errorf("%s was written by another version of clew: it starts with %q", f.path, magic)
	}
	var data, payload []byte
	for {
		data = slices.Grow(data[:0], headerBytes)[:headerBytes]
		if _, err := io.ReadFull(in, data); err != nil {
			return ignoreTorn(err)
		}
		length := int(binary.BigEndian.Uint32(data))
		if length == 0 || length > maxFrameBytes || int64(length) > f.bytes {
			return nil
		}
		data = slices.Grow(data, length)[:headerBytes+length]
		if _, err := io.ReadFull(in, data[headerBytes:]); err != nil || crc32.ChecksumIEEE(data[8:]) != binary.BigEndian.Uint32(data[4:]) {
			return ignoreTorn(err)
		}
		next := frame{stream: f.stream, fromMs: int64(binary.BigEndian.Uint64(data[8:])), toMs: int64(binary.BigEndian.Uint64(data[16:]))}
		if next.toMs < p.fromMs || next.fromMs >= p.toMs {
			continue
		}
		if payloads {
			if payload, err = s2.Decode(payload[:cap(payload)], data[headerBytes:]); err != nil {
				return fmt.Errorf("%s: %w", f.path, err)
			}
		}
		next.payload = payload
		if err := visit(&next); err != nil {
			return err
		}
	}
}

func ignoreTorn(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
