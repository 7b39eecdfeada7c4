package rig

import (
	"fmt"
	"strings"
)

// ReplaceSection returns a page of the docs with a new text between the comments "name: generated" and "end of name".
func ReplaceSection(page, name string, replace func(old string) string) (string, error) {
	start, end := "<!-- "+name+": generated -->\n", "<!-- end of "+name+" -->\n"
	before, rest, _ := strings.Cut(page, start)
	old, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("nothing lies between %q and %q", start, end)
	}
	return before + start + "\n" + replace(old) + "\n" + end + after, nil
}
