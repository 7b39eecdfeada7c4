//go:build linux

// Command cluster starts real daemons, runs a command (by default a shell) beside them, and stops them. It is for
// trying things by hand:
//
//	go run ./test/cluster -rm hadoop -nm clew,hadoop -hdfs -D yarn.log-aggregation-enable=true
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/clew-project/clew/test/rig"
)

func main() {
	config := rig.Config{Yarn: rig.Props{}}
	rm := flag.String("rm", "clew", "the ResourceManager: clew, hadoop, or empty for none")
	nms := flag.String("nm", "clew", "the NodeManagers, each clew or hadoop, separated by commas")
	spark := flag.Bool("spark", false, "fetch Spark too, and set SPARK_HOME")
	flag.BoolVar(&config.HDFS, "hdfs", false, "start HDFS")
	flag.Func("D", "a `key=value` for yarn-site.xml", func(setting string) error {
		key, value, _ := strings.Cut(setting, "=")
		config.Yarn[key] = value
		return nil
	})
	flag.Parse()
	config.RM = rig.Impl(*rm)
	for _, nm := range strings.FieldsFunc(*nms, func(r rune) bool { return r == ',' }) {
		config.NMs = append(config.NMs, rig.Impl(nm))
	}
	needs := []rig.Need{rig.HadoopDist}
	if config.RM == rig.Clew || slices.Contains(config.NMs, rig.Clew) {
		needs = append(needs, rig.ClewBinary)
	}
	if *spark {
		needs = append(needs, rig.SparkDist)
		config.Env = []string{"SPARK_HOME=" + rig.SparkHome()}
	}
	rig.Enter(needs...)
	if err := run(config, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(config rig.Config, args []string) error {
	c, err := rig.Start(config)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{"bash", "--norc"}
	}
	fmt.Fprintf(os.Stderr, "logs are in %s; the ResourceManager is at %s and http://%s\n", c.Dir, c.Addr.Client, c.Addr.Web)
	cmd := c.Command(args[0], args[1:]...)
	cmd.Env = append(cmd.Env, "CLASSPATH="+c.ConfDir+":"+rig.HadoopClasspath(), "CLEW="+rig.ClewPath())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), c.Stop())
}
