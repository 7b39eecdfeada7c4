package nodemanager

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The test binary is also a container that takes memory as fast as the kernel gives it: on every processor, in huge
// pages where there are any, and with no fault for each page. Its arguments are pairs: megabytes to take, and a file
// to wait for then. It prints a line after each. The file "-" is a short pause.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "grow" {
		return
	}
	for steps := os.Args[2:]; len(steps) >= 2; steps = steps[2:] {
		megabytes, _ := strconv.Atoi(steps[0])
		began := time.Now()
		take(megabytes << 20)
		fmt.Println("took", megabytes, "MB in", time.Since(began))
		if steps[1] == "-" {
			time.Sleep(25 * time.Millisecond)
			continue
		}
		for unix.Access(steps[1], unix.F_OK) != nil {
			time.Sleep(5 * time.Millisecond)
		}
	}
	os.Exit(0)
}

func take(bytes int) {
	const threads = 4
	var group sync.WaitGroup
	for range threads {
		group.Go(func() {
			memory, err := unix.Mmap(-1, 0, bytes/threads, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
			if err != nil {
				panic(err)
			}
			_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
			if unix.Madvise(memory, unix.MADV_POPULATE_WRITE) != nil {
				for i := 0; i < len(memory); i += os.Getpagesize() {
					memory[i] = 1
				}
			}
		})
	}
	group.Wait()
}

// holding is a command that takes memory and holds it until released.
func holding(megabytes int) string {
	return fmt.Sprintf("%s grow %d <LOG_DIR>/release", testBinary(), megabytes)
}

// growing is a command that takes some memory, more once the file go exists, and holds it until released.
func growing(firstMB, moreMB int, signal string) string {
	return fmt.Sprintf("%s grow %d %s %d <LOG_DIR>/release", testBinary(), firstMB, signal, moreMB)
}

// creeping is holding, in small steps.
func creeping(megabytes int) string {
	return fmt.Sprintf("%s grow %s 10 <LOG_DIR>/release", testBinary(), strings.Repeat("10 - ", megabytes/10-1))
}

func testBinary() string {
	path, _ := os.Executable()
	return path
}
