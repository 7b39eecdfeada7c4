package conf

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// XML returns the configuration as a site file, with the values as written.
func (c *Config) XML() []byte { return MarshalXML(c.Properties()) }

// MarshalXML returns a site file with the given properties.
func MarshalXML(properties []Property) []byte {
	out := []byte(xml.Header + "<configuration>\n")
	for _, p := range properties {
		out = append(out, p.XML()...)
	}
	return append(out, "</configuration>\n"...)
}

// XML returns the property's element, in indented lines.
func (p Property) XML() string {
	var out strings.Builder
	element := func(name, text string) {
		out.WriteString("    <" + name + ">")
		_ = xml.EscapeText(&out, []byte(text)) // a Builder does not fail
		out.WriteString("</" + name + ">\n")
	}
	if p.Value == "" {
		out.WriteString("  <property value=\"\">\n") // an empty <value> would leave the key unset
		element("name", p.Key)
	} else {
		out.WriteString("  <property>\n")
		element("name", p.Key)
		element("value", p.Value)
	}
	if p.Final {
		element("final", "true")
	}
	return out.String() + "  </property>\n"
}

// WriteFile writes the configuration as a site file that everyone can read.
func (c *Config) WriteFile(path string) error { return ReplaceFile(path, c.XML(), 0o644) }

// ReplaceFile writes a file so that a reader, or a restart after a crash, finds the old content or the new.
func ReplaceFile(path string, data []byte, mode os.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the renames in a directory outlast a crash.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
