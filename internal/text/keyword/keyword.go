// Package keyword reads the fixed words of settings and flags as people type them.
package keyword

import "strings"

// Fold lets a keyword be written in any letter case, and with spaces around it.
func Fold[T ~string](word T) T { return T(strings.ToLower(strings.TrimSpace(string(word)))) }
