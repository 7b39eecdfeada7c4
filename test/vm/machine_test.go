//go:build interop

// Package vm_test tries lending under cgroups v2 and systemd, in an emulated machine with no network device. The test
// binary runs three times over: outside to make and start the machine, inside as the test, and as the jobs' task.
package vm_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/test/rig"
)

const (
	emulator        = "qemu-system-x86_64"
	machinePatience = 15 * time.Minute

	guestVariable = "CLEW_TEST_GUEST"
	guestProgram  = "/usr/bin/guest.test"
)

func inGuest() bool { return os.Getenv(guestVariable) != "" }

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == taskCommand:
		runTask(os.Args[2])
	case rig.IsSlow():
		rig.Main(m, rig.DebianDist, rig.ClewBinary)
	default:
		os.Exit(m.Run())
	}
}

// testUnit has a cgroup that a NodeManager within the test could use. Its last line of output is the verdict.
const testUnit = `[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
Environment=` + guestVariable + `=1
ExecStart=` + guestProgram + ` -test.v -test.run %s
ExecStopPost=/bin/sh -c 'echo "verdict: $$SERVICE_RESULT"; sleep 1'
StandardOutput=tty
Delegate=yes
KillMode=process
OOMPolicy=continue
`

// makeDisk returns an image of Debian with clew laid out as its package does, and a unit that runs some tests.
func makeDisk(t *testing.T, program, tests string) string {
	dir := rig.TempDir("machine")
	root, disk := filepath.Join(dir, "root"), filepath.Join(dir, "disk")
	rig.Run(t, exec.Command("cp", "-a", rig.DebianRoot(), root))
	rig.Check(t, os.Chmod(root+"/tmp", os.ModeSticky|0o777))
	packaging := filepath.Join(rig.ModuleDir(), "packaging")
	copies := map[string]string{
		guestProgram:              program,
		"/usr/bin/clew":           rig.ClewPath(),
		"/etc/default/clew":       packaging + "/default",
		"/etc/clew/yarn-site.xml": packaging + "/yarn-site.xml",
	}
	units, err := filepath.Glob(packaging + "/*.service")
	rig.Check(t, err)
	for _, unit := range units {
		copies["/usr/lib/systemd/system/"+filepath.Base(unit)] = unit
	}
	for to, from := range copies {
		rig.Run(t, exec.Command("install", "-D", from, root+to))
	}
	rig.WriteFiles(root+"/etc", map[string]string{
		"passwd":     "root:x:0:0::/:/bin/sh\nyarn:x:999:999::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n",
		"group":      "root:x:0:\nyarn:x:999:\nnogroup:x:65534:\n",
		"hosts":      "127.0.0.1 localhost\n",
		"hostname":   "localhost\n",
		"os-release": "ID=debian\n",
		"machine-id": "",
	})
	rig.WriteFiles(root+"/etc/systemd/system", map[string]string{"guest.service": fmt.Sprintf(testUnit, tests)})
	rig.Run(t, exec.Command("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "4G"))
	return disk
}

// runInMachine runs those tests of a test binary that match a pattern. All must pass, and none may be skipped.
func runInMachine(t *testing.T, memoryMB int, program, tests string) {
	ctx, cancel := context.WithTimeout(t.Context(), machinePatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, emulator, "-accel", "tcg", "-smp", "2", "-m", fmt.Sprint(memoryMB),
		"-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+makeDisk(t, program, tests),
		"-device", "nvme,drive=disk,serial=1", "-kernel", rig.DebianKernel(),
		"-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 loglevel=2 panic=-1 mitigations=off "+
			"init=/usr/lib/systemd/systemd systemd.unit=guest.service systemd.show_status=no")
	var console bytes.Buffer
	cmd.Stdout = io.MultiWriter(&console, t.Output())
	cmd.Stderr = cmd.Stdout
	rig.Check(t, cmd.Run())
	said := func(text string) bool { return strings.Contains(console.String(), text) }
	if !said("verdict: success") || !said("--- PASS") || said("--- SKIP") {
		t.Error("the tests in the machine failed, or did not all run")
	}
}

func needMachine(t *testing.T) {
	rig.Slow(t)
	_, err := exec.LookPath(emulator)
	if err != nil {
		t.Fatal("install Debian's qemu-system-x86:", err)
	}
}

// The NodeManager's own tests of measuring, limits and lending, which elsewhere get the machine's version of cgroups.
func TestNodeManagerUnderVersion2(t *testing.T) {
	needMachine(t)
	program := filepath.Join(rig.TempDir("tests"), "nodemanager.test")
	build := exec.Command("go", "test", "-c", "-o", program, "./internal/node/nodemanager")
	build.Dir = rig.ModuleDir()
	_, err := rig.Output(build)
	rig.Check(t, err)
	tests := "^Test(Lending|Promotion|Extra|TheCheapest|NoRoom|CacheEvicts|KernelEvicts|SuddenGrowth|CPUBound|Use[LCOS])"
	runInMachine(t, 2048, program, tests)
}
