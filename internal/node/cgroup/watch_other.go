//go:build !linux

package cgroup

import (
	"errors"
	"io"
)

func watchOutOfMemory(string, func()) (io.Closer, error) { return nil, errors.ErrUnsupported }
