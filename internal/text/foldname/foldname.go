// Package foldname compares the names of files as the least strict file system does.
package foldname

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Fold gives one spelling to all the paths that a file system may take for the same. APFS
// ignores the way that accents are encoded, and letter case by Unicode's full rules, in which
// the ligature "ﬁ" is "fi" and "ß" is "ss". HFS+ also ignores some invisible characters.
func Fold(name string) string {
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	return norm.NFC.String(cases.Fold().String(norm.NFD.String(visible)))
}
