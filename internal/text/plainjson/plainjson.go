// Package plainjson wraps encoding/json with two other defaults. It does not escape
// HTML characters, since people and models read the output, and it decodes numbers
// without rounding them.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is [json.Marshal], but leaves <, > and & as they are.
func Marshal(value any) ([]byte, error) { return MarshalIndent(value, "") }

// MarshalIndent is like [Marshal], but puts each element on its own indented line.
// With an empty indent, the output is compact.
func MarshalIndent(value any, indent string) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Decode reads the first value in data. A number that is decoded into an interface
// becomes a [json.Number], and so keeps all its digits.
func Decode(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(value)
}
