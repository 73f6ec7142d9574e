// Package fielderr ties an error to a field, so that one check can serve a value
// written in Go, where it names the field, and a file, where it finds the line.
package fielderr

import (
	"fmt"
	"slices"
	"strings"
)

// Error is a mistake in one field.
type Error struct {
	// Path holds the JSON keys (strings) and indexes (ints) that lead to it.
	Path []any
	Err  error
}

// At places err under a path, in front of any that it has. It keeps nil as nil.
func At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	inner, cause := Split(err)
	return &Error{Path: slices.Concat(path, inner), Err: cause}
}

// Split undoes [At]. An error that was wrapped since then has no path.
func Split(err error) (path []any, cause error) {
	if placed, ok := err.(*Error); ok { //nolint:errorlint // unwrapping would drop the wrapper's words
		return placed.Path, placed.Err
	}
	return nil, err
}

func (e *Error) Error() string {
	var path strings.Builder
	for _, part := range e.Path {
		if index, ok := part.(int); ok {
			fmt.Fprintf(&path, "[%d]", index)
		} else {
			fmt.Fprintf(&path, ".%s", part)
		}
	}
	return strings.TrimPrefix(path.String(), ".") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }
