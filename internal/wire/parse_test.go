package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

var wellFormed = map[string]wire.Signal{
	`"Go on."`:                                 {Text: "Go on."},
	"\ufeff {\"Text\": \"Go on.\"}\r\n":        {Text: "Go on."},
	`{"id": "a", "stored": true}`:              {ID: "a", Stored: true},
	`{"request_id": "req-1", "approved":true}`: {RequestID: "req-1", Approved: new(true)},
	`{"effect_id": "eff-1", "as": "skip"}`:     {EffectID: "eff-1", As: "skip"},
}

// malformed maps a payload to what its error says.
var malformed = map[string]string{
	" \n":                                   "no payload",
	"\"caf\xe9\"":                           "not UTF-8",
	"\"a\x00b\"":                            "invalid character",
	`"one" "two"`:                           "invalid character",
	`null`:                                  "not one JSON object",
	`["text"]`:                              "not one JSON object",
	`{"text": "a"}}`:                        "not one JSON object",
	`{"text": "a"} {"text": "b"}`:           "not one JSON object",
	`{"aproved": true}`:                     `unknown field "aproved"`,
	`{"approved": "yes"}`:                   "approved",
	`{"parts": [{"type": 1}]}`:              "parts",
	`{"approved": false, "APPROVED": true}`: `"approved" twice`,
	`{"as": "skip", "aſ": "retry"}`:         `"as" twice`,
	`{"request_id": "a\u0000b"}`:            "an ID is",
	`{"id": "../other"}`:                    "an ID is",
}

func TestASignalIsReadAsPeopleTypeIt(t *testing.T) {
	for payload, want := range wellFormed {
		signal, err := wire.ParseSignal(wire.SignalSteer, []byte(payload))
		assert.NoError(t, err, payload)
		assert.Equal(t, want, signal, payload)
	}
	const revision = `{"base": 1, "steps": []}`
	signal, err := wire.ParseSignal(wire.SignalRevise, []byte(revision))
	require.NoError(t, err)
	assert.Equal(t, wire.Signal{Text: revision}, signal)
}

func TestAMalformedSignalIsRefusedWithItsFault(t *testing.T) {
	for payload, want := range malformed {
		_, err := wire.ParseSignal(wire.SignalApproval, []byte(payload))
		assert.ErrorContains(t, err, want, payload)
	}
}

func FuzzASignalIsRefusedOrCanBeStoredAsItWasRead(f *testing.F) {
	for payload := range wellFormed {
		f.Add([]byte(payload))
	}
	for payload := range malformed {
		f.Add([]byte(payload))
	}
	f.Add([]byte(`{"parts": [{"type": "image", "artifact": "art-1", "media_type": "image/png"}], "user": "\ud800", "final": true}`))
	f.Add([]byte(strings.Repeat(`{"parts":[`, 50)))

	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, name := range wire.InputSignals {
			signal, err := wire.ParseSignal(name, payload)
			if err != nil {
				require.Zero(t, signal, "a refused payload must not lend its ID")
				continue
			}
			require.True(t, utf8.ValidString(signal.Text))
			for _, id := range []string{signal.ID, signal.RequestID, signal.EffectID} {
				require.True(t, id == "" || runid.Valid(id), "%q would reach a text column", id)
			}
			if name != wire.SignalRevise && name != wire.SignalResume {
				require.True(t, json.Valid([]byte(strings.TrimSpace(strings.TrimPrefix(string(payload), "\ufeff")))))
			}

			stored, err := json.Marshal(signal)
			require.NoError(t, err)
			again, err := wire.ParseSignal(name, stored)
			require.NoError(t, err)
			if len(signal.Parts) == 0 {
				signal.Parts = nil
			}
			require.Equal(t, signal, again)
		}
	})
}
