package logs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/ids"
	"github.com/clew-project/clew/internal/nodemanager/logs/tfile"
	"github.com/clew-project/clew/internal/nodemanager/storage"
)

// Query selects uploaded logs.
type Query struct {
	As    storage.User // who reads the file system
	App   ids.App
	Owner string // if empty, every user's directory is tried
	Node  string // host:port; if empty, all nodes
	// Allow, if set, is asked before each upload's logs are visited.
	Allow func(Access) error
}

// Piece is what one upload holds of one log. A rolling upload can leave a log in several, which follow each other.
type Piece struct {
	Container ids.Container
	Node      string
	File      // Modified is the time of the upload
	content   io.LimitedReader
	value     *tfile.Value
}

func (p *Piece) Read(b []byte) (int, error) { return p.content.Read(b) }

// Skip passes over up to n bytes.
func (p *Piece) Skip(n int64) error {
	n = min(n, p.content.N)
	p.content.N -= n
	return p.value.Skip(n)
}

// uploadName matches HOST_PORT and HOST_PORT_MILLISECONDS.
const uploadName = `^(.*?)_(\d{1,5})(?:_\d{10,})?$`

// Scan visits an application's uploaded logs, the oldest upload first. The error is fs.ErrNotExist if there are none.
// A damaged upload is reported after the others have been visited.
func (a *Archive) Scan(ctx context.Context, q Query, visit func(*Piece) error) error {
	return a.with(ctx, q.As, func(system storage.FS) (damage error) {
		dir, uploads, err := a.find(system, q)
		if err != nil {
			return err
		}
		pattern := regexp.MustCompile(uploadName)
		for _, upload := range uploads {
			parts := pattern.FindStringSubmatch(upload.Name())
			if parts == nil || q.Node != "" && q.Node != parts[1]+":"+parts[2] {
				continue
			}
			s := scan{allow: q.Allow, visit: visit, piece: Piece{Node: parts[1] + ":" + parts[2], File: File{Modified: upload.ModTime()}}}
			if err := s.upload(system, path.Join(dir, upload.Name())); errors.Is(err, tfile.ErrDamaged) {
				damage = fmt.Errorf("%s: %w", path.Join(dir, upload.Name()), err)
			} else if err != nil {
				return err
			}
		}
		return damage
	})
}

func (a *Archive) find(system storage.FS, q Query) (dir string, uploads []fs.FileInfo, err error) {
	owners := []string{q.Owner}
	if q.Owner == "" {
		users, err := system.List(a.root.Path)
		if err != nil {
			return "", nil, err
		}
		owners = owners[:0]
		for _, user := range users {
			owners = append(owners, user.Name())
		}
	}
	for _, owner := range owners {
		if strings.Contains(owner, "/") || owner == ".." {
			continue
		}
		dir = a.appDir(owner, q.App)
		if uploads, err = system.List(dir); err == nil {
			slices.SortFunc(uploads, olderFirst)
			return dir, uploads, nil
		} else if q.Owner != "" && !errors.Is(err, fs.ErrNotExist) {
			return "", nil, err
		}
	}
	return "", nil, fmt.Errorf("no logs of %s have been uploaded to %s: %w", q.App, a.root, fs.ErrNotExist)
}

func olderFirst(a, b fs.FileInfo) int {
	return cmp.Or(a.ModTime().Compare(b.ModTime()), strings.Compare(a.Name(), b.Name()))
}

// scan is the reading of one upload.
type scan struct {
	allow  func(Access) error
	visit  func(*Piece) error
	access Access
	piece  Piece
}

func (s *scan) upload(system storage.FS, name string) error {
	file, err := system.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return tfile.Scan(file.(io.ReadSeeker), info.Size(), s.record)
}

func (s *scan) record(rawKey []byte, value *tfile.Value) error {
	key, _ := readUTF(bytes.NewReader(rawKey))
	container, err := ids.ParseContainer(key)
	switch {
	case key == keyOwner:
		s.access.Owner, _ = readUTF(value)
	case key == keyACLs:
		s.readACLs(value)
	case err == nil:
		return s.container(container, value)
	}
	return nil
}

func (s *scan) readACLs(value io.Reader) {
	for {
		kind, _ := readUTF(value)
		list, err := readUTF(value)
		switch {
		case err != nil:
			return
		case kind == aclView:
			s.access.View = list
		case kind == aclModify:
			s.access.Modify = list
		}
	}
}

func (s *scan) container(id ids.Container, value *tfile.Value) (err error) {
	if s.allow != nil {
		if err := s.allow(s.access); err != nil {
			return err
		}
		s.allow = nil
	}
	for {
		piece := s.piece
		if piece.Name, err = readUTF(value); errors.Is(err, io.EOF) {
			return nil
		}
		length, _ := readUTF(value)
		if piece.Size, err = strconv.ParseInt(length, 10, 64); err != nil || piece.Size < 0 {
			return tfile.ErrDamaged
		}
		piece.Container, piece.value, piece.content = id, value, io.LimitedReader{R: value, N: piece.Size}
		if err := s.visit(&piece); err != nil {
			return err
		}
		if err := piece.Skip(piece.Size); err != nil {
			return err
		}
	}
}
