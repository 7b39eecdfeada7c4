package history

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/record/usage"
)

// A frame of figures holds a minute, or the part of one that was observed without a break: the names of the
// resource types, and then for each queue its path, whether it is a leaf, and the mean in hundredths and the
// peak of every measure and type. All numbers are varints.

// framedMeasures are those that a frame of figures has. What is lent has a stream of its own.
const framedMeasures = int(usage.Borrowed) + 1

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// encodeFigures takes a series of one step.
func encodeFigures(s *usage.Series) []byte {
	data := binary.AppendUvarint(nil, uint64(len(s.Types)))
	for _, t := range s.Types {
		data = appendText(data, t.Name)
	}
	for _, queue := range slices.Sorted(maps.Keys(s.Tracks)) {
		data = appendText(data, queue)
		if data = append(data, 0); s.Tracks[queue].Leaf {
			data[len(data)-1] = 1
		}
		for _, cell := range s.Tracks[queue].Cells[:framedMeasures*len(s.Types)] {
			data = binary.AppendUvarint(data, uint64(math.Round(100*cell.Sum/float64(max(s.CoveredMs[0], 1)))))
			data = binary.AppendUvarint(data, uint64(cell.Peak))
		}
	}
	return data
}

var errDamaged = errors.New("a frame of history's figures is damaged")

type decoder struct {
	data []byte
	err  error
}

func (d *decoder) number() uint64 {
	n, length := binary.Uvarint(d.data)
	if length <= 0 {
		d.data, d.err = nil, errDamaged
		return 0
	}
	d.data = d.data[length:]
	return n
}

func (d *decoder) text() (text string) {
	length := d.number()
	if length > uint64(len(d.data)) {
		d.data, d.err = nil, errDamaged
		return ""
	}
	text, d.data = string(d.data[:length]), d.data[length:]
	return text
}

// addFigures adds a frame's queues that keep accepts to a series. The resource types may have changed since it was written.
func addFigures(s *usage.Series, f *frame, keep func(queue string) bool) error {
	d := decoder{data: f.payload}
	var places []int
	for n := d.number(); n > 0 && d.err == nil; n-- {
		places = append(places, s.Types.Index(d.text()))
	}
	step, lengthMs := s.Step(f.fromMs), f.toMs-f.fromMs
	s.CoveredMs[step] += lengthMs
	for len(d.data) > 0 {
		var cells []usage.Cell
		if queue, leaf := d.text(), d.number() == 1; keep(queue) {
			cells = s.Cells(queue, leaf, step)
		}
		for m := range framedMeasures {
			for _, place := range places {
				if mean, peak := d.number(), d.number(); peak > 0 && cells != nil && place >= 0 {
					cells[m*len(s.Types)+place].Add(usage.Cell{Sum: float64(mean) / 100 * float64(lengthMs), Peak: float64(peak)})
				}
			}
		}
	}
	return d.err
}
