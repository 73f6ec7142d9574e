// Package yamlfile reads the YAML and JSON files that users write, and decodes
// them into Go values according to their json tags. Each error is one line that
// names the file, the line and the field. Start at [ReadFile], or use [ParseFile]
// and [Node] to decode a file in parts.
//
// Because people write these files, it differs from encoding/json in three ways.
// Unknown and repeated keys are errors. Keys are case-sensitive. A string field
// accepts any scalar exactly as it is written, so 7:00 and 1.10 are not changed.
package yamlfile

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// MaxBytes is the maximum size of a file.
const MaxBytes = 1 << 20

// ReadFile decodes the file at path into the value that v points to.
func ReadFile(path string, v any) error {
	root, err := ParseFile(path)
	if err != nil {
		return err
	}
	return root.Decode(v)
}

// Unmarshal decodes data into the value that v points to. Errors use name as the
// file name.
func Unmarshal(name string, data []byte, v any) error {
	root, err := Parse(name, data)
	if err != nil {
		return err
	}
	return root.Decode(v)
}

// ParseFile reads the file at path, and parses it as [Parse] does.
func ParseFile(path string) (Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return Node{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return Node{}, err
	}
	return Parse(path, data)
}

// Error is a mistake at one place in a file.
type Error struct {
	File string
	// Line starts at 1. It is zero if the error concerns the whole file.
	Line int
	// Path names the field, as in "abilities[0].command".
	Path string
	Err  error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	if e.Path != "" {
		place += ": " + e.Path
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Marshal encodes v with encoding/json and converts the result to YAML, keeping
// the order of the keys.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	root, err := Node{file: "JSON"}.fromJSON(data)
	if err != nil {
		return nil, err
	}
	return root.yaml()
}
