package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked reports a state file that another process has open.
var ErrLocked = errors.New("another process is using it")

// lockWait covers a predecessor that has been killed and is still letting go of the file.
const lockWait = 2 * time.Second

var bucketName = []byte("state")

// File is a Backend in one bbolt file, private to its owner.
type File struct {
	db   *bolt.DB
	name string // for errors
}

// OpenFile opens the state file at path for writing, and creates it if need be.
func OpenFile(path string) (*File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return openFile(path, path)
}

func openFile(path, name string) (*File, error) {
	f := &File{name: name}
	err := guard(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType})
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the state file %s: %w", name, err)
	}
	return f, nil
}

// guard turns the panics and memory faults with which bbolt meets a corrupt page into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is corrupt (%v): put back a backup with `clew state restore`", cause)
		}
	}()
	return use()
}

// Scan implements Source.
func (f *File) Scan(_ context.Context, prefix string, visit func(Record)) error {
	var records []Record
	err := guard(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			bucket := tx.Bucket(bucketName)
			if bucket == nil {
				return nil
			}
			cursor, start := bucket.Cursor(), []byte(prefix)
			for k, v := cursor.Seek(start); k != nil && bytes.HasPrefix(k, start); k, v = cursor.Next() {
				records = append(records, Record{string(k), append([]byte{}, v...)})
			}
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("cannot read the state file %s: %w", f.name, err)
	}
	for _, r := range records {
		visit(r)
	}
	return nil
}

// Commit implements Backend. It is atomic.
func (f *File) Commit(_ context.Context, records []Record) error {
	return guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(bucketName)
			for i := 0; err == nil && i < len(records); i++ {
				if r := records[i]; r.Value == nil {
					err = bucket.Delete([]byte(r.Key))
				} else {
					err = bucket.Put([]byte(r.Key), r.Value)
				}
			}
			return err
		})
	})
}

// Close releases the file.
func (f *File) Close() error { return f.db.Close() }
