// Package fielderr attaches a field path to a validation error; see [At]. One
// validation function can then serve both values that are built in Go, where the
// error names the field, and values from a file, where the path is used to find
// the line.
package fielderr

import (
	"fmt"
	"slices"
	"strings"
)

// Error is a mistake in one field.
type Error struct {
	// Path holds the JSON keys (strings) and indexes (ints) that lead to the field.
	Path []any
	Err  error
}

// At returns err with path added to the front of its field path. It returns nil if
// err is nil.
func At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	inner, cause := Split(err)
	return &Error{Path: slices.Concat(path, inner), Err: cause}
}

// Split returns the path and the cause of an error that [At] returned. Any other
// error, including one that wraps such an error, is returned whole, with no path.
func Split(err error) (path []any, cause error) {
	if placed, ok := err.(*Error); ok { //nolint:errorlint // unwrapping would lose the wrapper's message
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
