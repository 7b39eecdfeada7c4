package proctree

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// tick is the unit of CPU time in /proc, on every architecture that Go supports.
const tick = 10 * time.Millisecond

// Snapshot reads the processes that exist now.
func Snapshot() (Table, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	table := Table{}
	buffer := make([]byte, 1024)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if process, ok := parseStat(pid, readStat(name, buffer)); ok {
				table[process.Parent] = append(table[process.Parent], process)
			}
		}
	}
	return table, err
}

// Find reads one process.
func Find(pid int) (Process, bool) {
	return parseStat(pid, readStat(strconv.Itoa(pid), make([]byte, 1024)))
}

// Boot names this run of the machine.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id[:max(len(id)-1, 0)])
}

// Arguments returns a process's command line, with a zero byte after each word. It is empty if the process has gone.
func Arguments(pid int) []byte { return readAll(pid, "cmdline") }

// Environment returns in the same way the variables that a process was started with, if the caller may read them.
func Environment(pid int) []byte { return readAll(pid, "environ") }

func readAll(pid int, name string) []byte {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return content
}

// readStat returns nothing for a process that has gone.
func readStat(pid string, buffer []byte) []byte {
	fd, err := syscall.Open("/proc/"+pid+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	n, _ := syscall.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// parseStat reads the line that proc_pid_stat(5) describes. A process chooses its own name, parentheses and all,
// so that ends at the last one.
func parseStat(pid int, line []byte) (Process, bool) {
	start, end := slices.Index(line, '('), len(line)-1
	for end >= 0 && line[end] != ')' {
		end--
	}
	var field [25]int64 // numbered as in the manual; those needed are never negative
	number := 2
	for _, b := range line[end+1:] {
		if b == ' ' {
			number++
		} else if number < len(field) {
			field[number] = 10*field[number] + int64(b-'0')
		}
	}
	if start < 0 || end < start || number < len(field) {
		return Process{}, false
	}
	return Process{
		PID:          pid,
		Parent:       int(field[4]),
		Session:      int(field[6]),
		Zombie:       line[end+2] == 'Z',
		Born:         field[22],
		Name:         string(line[start+1 : end]),
		CPU:          time.Duration(field[14]+field[15]+field[16]+field[17]) * tick,
		ReapedCPU:    time.Duration(field[16]+field[17]) * tick,
		VirtualBytes: field[23],
		RSSBytes:     field[24] * int64(os.Getpagesize()),
	}, true
}
