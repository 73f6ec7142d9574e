// Package yamlfile reads the files that users write, in YAML or JSON, into Go
// values by their json tags. Every mistake is one line that names the file, the
// line and the field.
//
// It differs from encoding/json where a person, not a program, is the writer:
// unknown and repeated keys are errors, keys match in their exact case, and a
// string field takes any scalar as it is written, so 7:00 and 1.10 stay so.
package yamlfile

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 1 << 20

// ReadFile decodes the file at path into the value that v points to.
func ReadFile(path string, v any) error {
	root, err := ParseFile(path)
	if err != nil {
		return err
	}
	return root.Decode(v)
}

// Unmarshal decodes data into the value that v points to. Errors call it name.
func Unmarshal(name string, data []byte, v any) error {
	root, err := Parse(name, data)
	if err != nil {
		return err
	}
	return root.Decode(v)
}

// ParseFile is [Parse] of the file at path.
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
	// Line counts from one, and is zero if the whole file is at fault.
	Line int
	// Path leads to the field, as in "abilities[0].command".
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

// Duration is a length of time that is written like "90s", "5m" or "1h30m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%s is not a length of time: write it like 90s, 5m or 1h30m", quote(string(text)))
	}
	*d = Duration(parsed)
	return nil
}

// Marshal returns as YAML what encoding/json makes of v, in the same order.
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
