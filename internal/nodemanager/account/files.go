package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// readFlags has O_NONBLOCK so that a FIFO in a file's place cannot hang the caller.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// Claim makes dir a directory private to a. Its parent must be writable by the NodeManager alone.
func (a *Account) Claim(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if a == nil {
		return nil
	}
	return os.Lchown(dir, int(a.UID), int(a.GID))
}

// Open opens a file or directory that a user has named, with a's rights.
func (a *Account) Open(name string) (*os.File, error) {
	return Get(a, func() (*os.File, error) { return openSource(name) })
}

// OpenIn opens the regular file name beneath dir with a's rights, following no link out of dir.
func (a *Account) OpenIn(dir, name string) (file *os.File, info fs.FileInfo, err error) {
	err = a.In(dir, func(root *os.Root) error {
		file, info, err = OpenRegular(root, name)
		return err
	})
	return file, info, err
}

// In runs fn with a's rights and a handle on dir that no path or link can leave.
func (a *Account) In(dir string, fn func(*os.Root) error) error {
	return a.Do(func() error {
		root, err := os.OpenRoot(dir + "/.") // the dot fails at once on a FIFO
		if err != nil {
			return err
		}
		defer root.Close()
		return fn(root)
	})
}

// OpenRegular opens name for reading, and refuses anything but a regular file.
func OpenRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// List returns the entries of the directory name.
func List(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, readFlags|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// RemoveAll deletes a tree with a's rights, read-only directories included, and follows no link.
func (a *Account) RemoveAll(path string) error {
	return a.Do(func() error {
		if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		if parent, err := os.OpenRoot(filepath.Dir(path) + "/."); err == nil {
			unlock(parent, filepath.Base(path))
			parent.Close()
		}
		return os.RemoveAll(path)
	})
}

// Discard deletes a directory made by Claim: its contents with a's rights, then the directory itself.
func (a *Account) Discard(dir string) error {
	err := a.RemoveAll(dir)
	if err != nil && os.Remove(dir) == nil {
		return nil
	}
	return err
}

// unlock makes the directories of a tree writable. Whatever it misses shows in the removal that follows.
func unlock(root *os.Root, dir string) {
	if info, err := root.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	_ = root.Chmod(dir, 0o700)
	entries, _ := List(root, dir)
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(root, filepath.Join(dir, entry.Name()))
		}
	}
}
