package localize

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

const (
	maxNameBytes = 4096
	maxNameDepth = 200
	// maxZipIndexBytes bounds the list of entries, which is held in the NodeManager's memory.
	maxZipIndexBytes = 64 << 20
	readBytes        = 256 << 10
)

// unpack writes a file under the given name, or a directory with its contents if it is an archive that was asked to be unpacked.
func (d *download) unpack(file fs.File, info fs.FileInfo, name string) error {
	switch lower := strings.ToLower(name); {
	case d.key.Type == yarnpb.LocalResourceType_FILE:
	case strings.HasSuffix(lower, ".jar"):
		return d.unzip(file, info, name, d.key.Type == yarnpb.LocalResourceType_PATTERN)
	case strings.HasSuffix(lower, ".zip"):
		return d.unzip(file, info, name, false)
	case strings.HasSuffix(lower, ".tar"):
		return d.untar(bufio.NewReaderSize(file, readBytes), name)
	case strings.HasSuffix(lower, ".tar.gz"), strings.HasSuffix(lower, ".tgz"):
		return d.untarGzip(file, name)
	}
	return d.writeFile(name, file, time.Time{})
}

// entryPath returns where an archive's entry goes. Like tar, it takes an absolute name as relative.
func entryPath(dir, entry string) (string, error) {
	inside := path.Clean(strings.TrimLeft(entry, "/"))
	if !filepath.IsLocal(inside) || len(entry) > maxNameBytes || strings.Count(inside, "/") > maxNameDepth {
		return "", fmt.Errorf("the archive entry %.200q is too long, or would land outside its directory", entry)
	}
	return path.Join(dir, inside), nil
}

// unzip with byPattern unpacks only the entries that match, and keeps the jar beside them.
func (d *download) unzip(file fs.File, info fs.FileInfo, dir string, byPattern bool) error {
	wanted := func(string) bool { return true }
	if byPattern && d.key.Pattern != "" {
		pattern, err := regexp.Compile("^(?:" + d.key.Pattern + ")$")
		if err != nil {
			return fmt.Errorf("the pattern of entries to unpack: %w", err)
		}
		wanted = pattern.MatchString
	}
	if err := d.makeDir(dir); err != nil {
		return err
	}
	local, ok := file.(*os.File)
	if ok && !byPattern {
		return d.extractZip(local, info.Size(), dir, wanted)
	}
	// A zip file is read from its end, so a stream must come to rest first.
	spool := dir + ".part"
	if err := d.writeFile(spool, file, time.Time{}); err != nil {
		return err
	}
	local, err := d.root.Open(spool)
	if err != nil {
		return err
	}
	defer local.Close()
	if info, err = local.Stat(); err != nil {
		return err
	}
	if err := d.extractZip(local, info.Size(), dir, wanted); err != nil {
		return err
	}
	if byPattern {
		return d.root.Rename(spool, path.Join(dir, dir))
	}
	d.bytes -= info.Size()
	return d.root.Remove(spool)
}

type rationedReader struct {
	file        io.ReaderAt
	read, limit int64
}

func (r *rationedReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.read += int64(len(p)); r.read > r.limit {
		return 0, fmt.Errorf("its list of entries is larger than %d MB: use a tar archive", r.limit>>20)
	}
	return r.file.ReadAt(p, offset)
}

func (t *tree) extractZip(file io.ReaderAt, size int64, dir string, wanted func(string) bool) error {
	rationed := &rationedReader{file: file, limit: min(maxZipIndexBytes, t.maxBytes)}
	archive, err := zip.NewReader(rationed, size)
	if err != nil {
		return err
	}
	rationed.limit = math.MaxInt64
	for _, entry := range archive.File {
		if wanted(entry.Name) {
			if err := t.extractZipEntry(entry, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tree) extractZipEntry(entry *zip.File, dir string) error {
	name, err := entryPath(dir, entry.Name)
	if err != nil {
		return err
	}
	if strings.HasSuffix(entry.Name, "/") {
		return t.makeDir(name)
	}
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	return t.writeFile(name, content, entry.Modified)
}

func (t *tree) untarGzip(file io.Reader, dir string) error {
	stream, err := gzip.NewReader(bufio.NewReaderSize(file, readBytes))
	if err != nil {
		return err
	}
	if err := t.untar(stream, dir); err != nil {
		return err
	}
	// The checksum comes after tar's padding. Some writers pad the compressed stream too.
	if _, err := io.Copy(io.Discard, io.LimitReader(stream, stepBytes)); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func (t *tree) untar(stream io.Reader, dir string) error {
	archive := tar.NewReader(stream)
	for err := t.makeDir(dir); ; {
		if err != nil {
			return err
		}
		var header *tar.Header
		if header, err = archive.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = t.extractTarEntry(header, archive, dir)
		}
	}
}

func (t *tree) extractTarEntry(header *tar.Header, content io.Reader, dir string) error {
	name, err := entryPath(dir, header.Name)
	if err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return t.makeDir(name)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.writeFile(name, content, header.ModTime)
	case tar.TypeSymlink:
		// It may point anywhere, as a virtualenv's python does: only the container follows it, with its own rights.
		return t.place(name, func() error { return t.root.Symlink(header.Linkname, name) })
	case tar.TypeLink:
		target, err := entryPath(dir, header.Linkname)
		if err != nil {
			return err
		}
		return t.place(name, func() error { return t.root.Link(target, name) })
	}
	return t.charge(1, 0) // devices and FIFOs are left out
}
