//go:build linux

package web_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestOnlyThisBuildsConsoleFilesAreKeptByBrowsers(t *testing.T) {
	s := start(t, nil)
	_, index := s.send("GET /", "", nil)
	icon := regexp.MustCompile(`/console/[0-9a-f]+/icon.svg`).FindString(index)
	if icon == "" {
		t.Fatalf("the first page names no icon: %s", index)
	}
	for path, kept := range map[string]bool{"/": false, icon: true, "/console/older/main.js": false} {
		response, _ := s.send("GET "+path, "", nil)
		if caching := response.Header.Get("Cache-Control"); response.StatusCode != http.StatusOK || strings.Contains(caching, "immutable") != kept {
			t.Errorf("%s: status %d, Cache-Control %q", path, response.StatusCode, caching)
		}
	}
}
