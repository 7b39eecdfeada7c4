//go:build linux

package main

import (
	"context"

	"github.com/clew-project/clew/test/rig"
)

const predictedPrefix = "replay's "

func predict(context.Context, *rig.Cluster) ([]figure, error) { return nil, nil }
