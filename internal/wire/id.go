package wire

import (
	"crypto/rand"
	"strings"
)

// NewID returns a random ID for a run or a session. People type these IDs, so
// they have 12 lower-case characters (60 random bits) and are not UUIDs.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }
