// Command clew is a cluster resource manager that speaks Hadoop YARN's protocols.
package main

import (
	"os"

	"github.com/clew-project/clew/internal/cli"
)

func main() { os.Exit(cli.Main()) }
