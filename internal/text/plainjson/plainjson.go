// Package plainjson is encoding/json for what people and models read, and for
// values of no known type.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is [json.Marshal], but leaves <, > and & as they are.
func Marshal(value any) ([]byte, error) { return MarshalIndent(value, "") }

// MarshalIndent is [Marshal] with a line for each element, unless indent is empty.
func MarshalIndent(value any, indent string) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Decode reads the first value in data. Numbers of no known type become
// [json.Number], and so keep all their digits.
func Decode(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(value)
}
