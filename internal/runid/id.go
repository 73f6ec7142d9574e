package runid

import (
	"crypto/rand"
	"regexp"
	"strings"
)

// New returns a random ID for a run or a session. People type these IDs, so
// they have 12 lower-case characters (60 random bits) and are not UUIDs.
func New() string { return strings.ToLower(rand.Text()[:12]) }

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$`)

// Rule says what [Valid] accepts.
const Rule = "1 to 128 letters, digits and ._@+-, starting with a letter or digit"

// Valid reports whether s can name a tenant, user, session, run, input or
// request. Such names are safe in keys, paths, URLs and shell commands.
func Valid(s string) bool { return validID.MatchString(s) }
