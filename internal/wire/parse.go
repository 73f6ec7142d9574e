package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/runid"
)

// ParseSignal reads the payload of an input signal, which is either a [Signal] as a
// JSON object, or only its text as a JSON string. It refuses a payload that is
// ambiguous, such as one that gives a field twice.
func ParseSignal(name string, payload []byte) (Signal, error) {
	payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\ufeff")))
	var signal Signal
	switch {
	case len(payload) == 0 && name == SignalResume:
		return signal, nil
	case len(payload) == 0:
		return signal, errors.New("it has no payload")
	case !utf8.Valid(payload):
		return signal, errors.New("it is not UTF-8")
	case payload[0] == '"':
		err := json.Unmarshal(payload, &signal.Text)
		return signal, err
	}

	switch err := decodeObject(payload, &signal); {
	case err != nil && name == SignalRevise:
		return Signal{Text: string(payload)}, nil // The payload is a bare revision, not wrapped in a Signal.
	case err != nil:
		return Signal{}, err
	}
	for _, id := range []string{signal.ID, signal.RequestID, signal.EffectID} {
		if id != "" && !runid.Valid(id) {
			return Signal{}, errors.New("an ID is " + runid.Rule)
		}
	}
	return signal, nil
}

// decodeObject decodes one JSON object, and refuses unknown and repeated fields.
func decodeObject(payload []byte, signal *Signal) error {
	if !json.Valid(payload) || payload[0] != '{' {
		return errors.New("it is not one JSON object or string")
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(signal); err != nil {
		return err
	}

	// The decoder ignores letter case, and would let the last of two values win.
	decoder = json.NewDecoder(bytes.NewReader(payload))
	_, err := decoder.Token()
	for seen := map[string]bool{}; err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		token, _ := decoder.Token()
		name := strings.ToLower(strings.ToUpper(fmt.Sprint(token)))
		if seen[name] {
			return fmt.Errorf("it gives %q twice", name)
		}
		seen[name] = true
	}
	return err
}
