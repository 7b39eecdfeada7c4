package yarnrest

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Hadoop reads JSON as if it were XML, so its clients send a number or a boolean with or without quotes, a list of one
// item as that item, and a map as a list of entries. These types read all of that.

type lenient[T int32 | int64 | bool] struct{ value T }

func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(bytes.Trim(data, `"`), &l.value) != nil {
		return fmt.Errorf("%.40s is not a value of type %T", data, l.value)
	}
	return nil
}

type several[T any] []T

func (s *several[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || string(data) == "null" {
		return json.Unmarshal(data, (*[]T)(s))
	}
	var item T
	err := json.Unmarshal(data, &item)
	*s = append(*s, item) // the key may be repeated
	return err
}

// scalar is a string that may have been written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if bytes.IndexByte([]byte(`"[{n`), data[0]) >= 0 {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

type entries[T any] struct {
	Entry several[struct {
		Key   string
		Value T
	}]
}

type resourceBody struct {
	Memory lenient[int64]
	VCores lenient[int32]
}
