package yamlfile

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Age is a positive duration that may also be written in days, like "30d".
type Age time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Age) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.TrimSpace(string(text)))
	if days, ok := strings.CutSuffix(written, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 32); err == nil {
			written = fmt.Sprintf("%dh", 24*n)
		}
	}
	age, err := time.ParseDuration(written)
	if err != nil || age <= 0 {
		return fmt.Errorf("%q is not an age: write it like 30d, 12h or 90s, and above zero", text)
	}
	*a = Age(age)
	return nil
}
