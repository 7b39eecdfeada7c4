package history

import (
	"encoding/binary"
	"encoding/json"
	"slices"
)

// run is how long the container with a key ran.
type run struct {
	Key int64 `json:"key"`
	Ms  int64 `json:"ms"`
}

// runList keeps runs in about four bytes each, since a busy cluster has millions. It is stored as a plain list.
type runList struct {
	// packed has two varints for each run: how far its key is from the last, and its time.
	packed  []byte
	count   int
	lastKey int64
}

func packRuns(runs []run) (l runList) {
	for _, r := range runs {
		l.add(r)
	}
	return l
}

func (l *runList) add(r run) {
	l.packed = binary.AppendVarint(l.packed, r.Key-l.lastKey)
	l.packed = binary.AppendVarint(l.packed, r.Ms)
	l.count, l.lastKey = l.count+1, r.Key
}

func (l *runList) unpack() []run {
	rest := l.packed
	next := func() int64 {
		value, size := binary.Varint(rest)
		rest = rest[size:]
		return value
	}
	runs := make([]run, l.count)
	var key int64
	for i := range runs {
		key += next()
		runs[i] = run{key, next()}
	}
	return runs
}

// clone shares the bytes, to which a list only ever adds.
func (l *runList) clone() runList { return runList{slices.Clip(l.packed), l.count, l.lastKey} }

// MarshalJSON implements json.Marshaler.
func (l runList) MarshalJSON() ([]byte, error) { return json.Marshal(l.unpack()) }

// UnmarshalJSON implements json.Unmarshaler.
func (l *runList) UnmarshalJSON(data []byte) error {
	var runs []run
	err := json.Unmarshal(data, &runs)
	*l = packRuns(runs)
	return err
}
