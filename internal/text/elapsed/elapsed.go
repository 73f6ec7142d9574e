// Package elapsed formats how long something took.
package elapsed

import "time"

// Format formats a duration, with less precision the longer it is.
func Format(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
