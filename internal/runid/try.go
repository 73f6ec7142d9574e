package runid

import (
	"fmt"
	"regexp"
	"strings"
)

var trySuffix = regexp.MustCompile(`\.try\d+(/|$)`)

// TryName returns the name of a try at a graph's node that follows some others. The second try at
// "fetch" is "fetch.try2". The ID of a node has no dot.
func TryName(name string, retries int) string {
	if retries == 0 {
		return name
	}
	return fmt.Sprint(name, ".try", retries+1)
}

// WithoutTries returns a name or a path without what [TryName] has added.
func WithoutTries(path string) string { return trySuffix.ReplaceAllString(path, "$1") }

// IsRetry reports whether the run is a later try at a node, or a descendant of one.
func (k Key) IsRetry() bool {
	return trySuffix.MatchString(strings.TrimPrefix(string(k), string(k.Root())))
}
