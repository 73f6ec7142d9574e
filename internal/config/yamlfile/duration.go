package yamlfile

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time that is written like "90s", "1h30m" or "7d". It is never negative.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.TrimSpace(string(text)))
	if days, ok := strings.CutSuffix(written, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 32); err == nil {
			written = fmt.Sprintf("%dh", 24*n)
		}
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%s is not a length of time: write it like 90s, 5m, 1h30m or 7d", quote(string(text)))
	}
	*d = Duration(parsed)
	return nil
}

// Age is a [Duration] that is above zero.
type Age time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Age) UnmarshalText(text []byte) error {
	if err := (*Duration)(a).UnmarshalText(text); err != nil || *a > 0 {
		return err
	}
	return fmt.Errorf("%s is too short: it must be above zero", quote(string(text)))
}
