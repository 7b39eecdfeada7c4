package trace

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
)

// A spilled record is its JSON without the run times, and then those as varints. They are most of a trace, and are
// read ten times as fast that way. Only the process that wrote the file can read it, so the format has no version.

// spill puts records in a file that has no name, and so goes when the result does, or the process.
func spill(records iter.Seq2[Record, error]) (iter.Seq2[Record, error], error) {
	file, err := os.CreateTemp("", "clew-trace-")
	if err != nil {
		return nil, fmt.Errorf("a long trace needs a temporary file: %w", err)
	}
	_ = os.Remove(file.Name())
	size, err := writeSpilled(file, records)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func(yield func(Record, error) bool) {
		in := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 1<<16)
		var buffer []byte
		for {
			length, err := binary.ReadUvarint(in)
			if errors.Is(err, io.EOF) {
				return
			}
			var r Record
			if err == nil {
				buffer = slices.Grow(buffer[:0], int(length))[:length]
				_, err = io.ReadFull(in, buffer)
			}
			if err == nil {
				r, err = decodeSpilled(buffer)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}, nil
}

func writeSpilled(file io.Writer, records iter.Seq2[Record, error]) (size int64, err error) {
	out := bufio.NewWriterSize(file, 1<<16)
	var body []byte
	for r, err := range records {
		if err == nil {
			body, err = appendSpilled(body[:0], r)
		}
		if err != nil {
			return 0, err
		}
		head := binary.AppendUvarint(nil, uint64(len(body)))
		_, _ = out.Write(head) // Flush reports a failure
		_, _ = out.Write(body)
		size += int64(len(head) + len(body))
	}
	return size, out.Flush()
}

func appendSpilled(b []byte, r Record) ([]byte, error) {
	var stages []Stage
	if r.App != nil {
		stages, r.App = r.App.Stages, new(*r.App)
		r.App.Stages = slices.Clone(stages)
		for i := range stages {
			r.App.Stages[i].RunsMs = nil
		}
	}
	text, err := json.Marshal(r)
	b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	for i := range stages {
		b = binary.AppendUvarint(b, uint64(len(stages[i].RunsMs)))
		for _, ms := range stages[i].RunsMs {
			b = binary.AppendUvarint(b, uint64(ms))
		}
	}
	return b, err
}

func decodeSpilled(b []byte) (r Record, err error) {
	next := func() uint64 {
		value, size := binary.Uvarint(b)
		b = b[size:]
		return value
	}
	length := next()
	if err := json.Unmarshal(b[:length], &r); err != nil || r.App == nil {
		return r, err
	}
	b = b[length:]
	for i := range r.App.Stages {
		count := next()
		if count == 0 {
			continue
		}
		runsMs := make([]int64, count)
		for k := range runsMs {
			runsMs[k] = int64(next())
		}
		r.App.Stages[i].RunsMs = runsMs
	}
	return r, nil
}
