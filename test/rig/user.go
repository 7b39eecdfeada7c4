//go:build linux

package rig

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// account is the ordinary user that daemons and clients run as.
type account struct {
	name       string
	credential *syscall.Credential // nil for the user who started the tests
	path       string
}

var ordinary = sync.OnceValue(func() account {
	if os.Geteuid() != 0 {
		return account{name: must(user.Current()).Username, path: os.Getenv("PATH")}
	}
	nobody := must(user.Lookup("nobody"))
	credential := &syscall.Credential{Uid: uint32(must(strconv.Atoi(nobody.Uid))), Gid: uint32(must(strconv.Atoi(nobody.Gid)))}
	// Root's own PATH may lead into its home directory.
	return account{nobody.Username, credential, "/usr/local/bin:/usr/bin:/bin"}
})

// User is the name of the user that daemons and clients run as.
func User() string { return ordinary().name }

// TempDir makes a directory that belongs to [User] and goes away with the run.
func TempDir(prefix string) string {
	dir := must(os.MkdirTemp(runDir(), prefix+"-"))
	check(os.Chmod(dir, 0o755))
	GiveToUser(dir)
	return dir
}

// GiveToUser makes [User] the owner of dir and of the files in it.
func GiveToUser(dir string) {
	if c := ordinary().credential; c != nil {
		for _, path := range append(must(filepath.Glob(filepath.Join(dir, "*"))), dir) {
			check(os.Lchown(path, int(c.Uid), int(c.Gid)))
		}
	}
}

// JavaHome is JAVA_HOME, or else the root of the java on the PATH.
var JavaHome = sync.OnceValue(func() string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return home
	}
	return filepath.Dir(filepath.Dir(must(filepath.EvalSymlinks(must(exec.LookPath("java"))))))
})

// must and check are for failures of the machine that no test can go on from.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Share copies a file to where [User] can read it, which the checkout may not be, and returns the copy's path.
func Share(path string) string {
	name := filepath.Base(path)
	return filepath.Join(WriteFiles(TempDir("shared"), map[string]string{name: string(must(os.ReadFile(path)))}), name)
}
