package shuffle

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/nodemanager/account"
)

const (
	indexRecordBytes = 24 // offset, raw length and stored length
	indexTailBytes   = 8  // a checksum
	stepBytes        = 8 << 20
)

// segment is one map's output for one reducer.
type segment struct {
	header         []byte
	file           *os.File
	offset, length int64
}

type segments []segment

// openSegments opens all that a request names before any of it is sent, since a failure must be the status of the reply.
func openSegments(job *Job, q request) (found segments, err error) {
	err = job.Account.Do(func() error {
		var outputs []*os.Root
		for _, dir := range job.Dirs {
			if root, err := openOutput(dir); err == nil {
				defer root.Close()
				outputs = append(outputs, root)
			}
		}
		for _, attempt := range q.maps {
			s, err := openSegment(outputs, attempt, q.reduce)
			if err != nil {
				return fmt.Errorf("the output of %s: %w", attempt, err)
			}
			found = append(found, s)
		}
		return nil
	})
	return found, err
}

func openOutput(appDir string) (*os.Root, error) {
	app, err := os.OpenRoot(appDir + "/.")
	if err != nil {
		return nil, err
	}
	defer app.Close()
	return app.OpenRoot("output/.")
}

// find tries each disk: a map's index and data need not be on the same one.
func find(outputs []*os.Root, name string) (file *os.File, size int64, err error) {
	err = os.ErrNotExist
	for _, root := range outputs {
		var info os.FileInfo
		if file, info, err = account.OpenRegular(root, name); err == nil {
			return file, info.Size(), nil
		}
	}
	return nil, 0, err
}

// openSegment reads one record of the index and not the checksum of them all, which would cost each reducer the whole
// file. A damaged record cannot pass for a good one: the reducer checks the segment's own checksum.
func openSegment(outputs []*os.Root, attempt string, reduce int64) (s segment, err error) {
	index, size, err := find(outputs, attempt+"/file.out.index")
	if err != nil {
		return s, err
	}
	defer index.Close()
	var record [indexRecordBytes]byte
	if partitions := (size - indexTailBytes) / indexRecordBytes; reduce >= partitions {
		return s, fmt.Errorf("it has %d partitions, and none numbered %d", partitions, reduce)
	}
	if _, err := index.ReadAt(record[:], reduce*indexRecordBytes); err != nil {
		return s, err
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(record[8*i:])) }
	s.offset, s.length = field(0), field(2)
	if s.file, size, err = find(outputs, attempt+"/file.out"); err != nil {
		return s, err
	}
	if s.offset < 0 || s.length < 0 || s.length > size-s.offset {
		s.file.Close()
		return s, fmt.Errorf("its index points outside its %d bytes", size)
	}
	s.header = token.AppendText(make([]byte, 0, len(attempt)+indexRecordBytes), attempt)
	for _, number := range [...]int64{s.length, field(1), reduce} {
		s.header = token.AppendVLong(s.header, number)
	}
	return s, nil
}

func (all segments) length() (bytes int64) {
	for _, s := range all {
		bytes += int64(len(s.header)) + s.length
	}
	return bytes
}

func (all segments) send(w http.ResponseWriter) error {
	control := http.NewResponseController(w)
	for _, s := range all {
		if _, err := s.file.Seek(s.offset, io.SeekStart); err != nil {
			return err
		}
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		if _, err := w.Write(s.header); err != nil {
			return err
		}
		for left := s.length; left > 0; left -= stepBytes {
			if _, err := io.CopyN(w, s.file, min(left, stepBytes)); err != nil { // by sendfile
				return err
			}
			_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		}
	}
	return nil
}

func (all segments) close() {
	for _, s := range all {
		s.file.Close()
	}
}
