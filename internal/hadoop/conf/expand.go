package conf

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"
)

const (
	maxSubstitutions = 20 // Hadoop's limit
	maxExpandedBytes = 16 << 20
)

// expand replaces ${name} as Hadoop does: leftmost and innermost first, stopping at the first name that has
// no value. A value that refers to itself stays as it is.
func (c *Config) expand(raw string) (string, error) {
	text := raw
	for range maxSubstitutions {
		start, end := findVariable(text)
		if start < 0 {
			return text, nil
		}
		value, ok := c.variable(text[start+2 : end-1])
		switch {
		case !ok:
			return text, nil
		case strings.Contains(value, text[start:end]):
			return raw, nil
		case len(text)+len(value) > maxExpandedBytes:
			return raw, fmt.Errorf("expands to more than %d MiB", maxExpandedBytes>>20)
		}
		text = text[:start] + value + text[end:]
	}
	return raw, fmt.Errorf("needs %d or more ${...} substitutions: look for variables that refer to each other", maxSubstitutions)
}

// findVariable returns the bounds of the first ${name} whose name has no space or dollar sign, or -1.
func findVariable(text string) (start, end int) {
	for {
		offset := strings.Index(text[end:], "${")
		if offset < 0 {
			return -1, -1
		}
		start = end + offset
		length := strings.IndexAny(text[start+2:], "} $")
		if length < 0 {
			return -1, -1
		}
		end = start + 2 + length
		if length > 0 && text[end] == '}' {
			return start, end + 1
		}
	}
}

func (c *Config) variable(name string) (string, bool) {
	if spec, ok := strings.CutPrefix(name, "env."); ok {
		if value, ok := environment(spec); ok {
			return value, true
		}
	} else if value := systemProperty(name); value != "" {
		return value, true
	}
	if value, ok := c.Raw(name); ok {
		return value, true
	}
	value := defaultVariable(name)
	return value, value != ""
}

// environment evaluates NAME, NAME-default (if unset) and NAME:-default (if unset or empty).
func environment(spec string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(spec, "-")
	if !hasFallback {
		return os.LookupEnv(name)
	}
	name, ifEmpty := strings.CutSuffix(name, ":")
	if value, set := os.LookupEnv(name); set && (value != "" || !ifEmpty) {
		return value, true
	}
	return fallback, true
}

// systemProperty stands in for the JVM's properties, and those that Hadoop's scripts pass to it.
func systemProperty(name string) string {
	switch name {
	case "user.name":
		if current, err := user.Current(); err == nil {
			return current.Username
		}
		return os.Getenv("USER")
	case "user.home":
		return os.Getenv("HOME")
	case "user.dir":
		dir, _ := os.Getwd()
		return dir
	case "java.io.tmpdir":
		return "/tmp"
	case "file.separator":
		return "/"
	case "path.separator":
		return ":"
	case "java.home":
		return os.Getenv("JAVA_HOME")
	case "hadoop.home.dir":
		return os.Getenv("HADOOP_HOME")
	case "yarn.home.dir":
		return cmp.Or(os.Getenv("HADOOP_YARN_HOME"), os.Getenv("HADOOP_HOME"))
	case "hadoop.log.dir", "yarn.log.dir":
		return os.Getenv("HADOOP_LOG_DIR")
	}
	return ""
}

// defaultVariable gives the defaults that site files commonly refer to without setting them.
func defaultVariable(name string) string {
	switch name {
	case "hadoop.tmp.dir":
		return "/tmp/hadoop-${user.name}"
	case "fs.defaultFS":
		return "file:///"
	case "yarn.resourcemanager.max-completed-applications":
		return "1000"
	case "yarn.fail-fast":
		return "false"
	case "yarn.nodemanager.remote-app-log-dir":
		return "/tmp/logs"
	case rmHostnameKey, "yarn.nodemanager.hostname", "yarn.timeline-service.hostname":
		return Loopback
	}
	return ""
}
