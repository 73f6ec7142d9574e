package bigjson

import "bytes"

// Outline returns JSON in which each string value is cut to about n bytes. Names stay whole.
// Decoding copies a text several times, so decode the outline of a large document if you need
// only its structure or the starts of its strings. data must be valid JSON.
func Outline(data []byte, n int) []byte {
	var outline []byte
	copied := 0
	for i := 0; i < len(data); i++ {
		if data[i] != '"' {
			continue
		}
		start, cut := i+1, 0
		for i = start; i < len(data) && data[i] != '"'; i += encodedLength(data[i:]) {
			if i-start <= n {
				cut = i
			}
		}
		if i < len(data) && i-start > n && !bytes.HasPrefix(bytes.TrimSpace(data[i+1:]), []byte(":")) {
			outline, copied = append(outline, data[copied:cut]...), i
		}
	}
	if copied == 0 {
		return data
	}
	return append(outline, data[copied:]...)
}

// encodedLength returns the length of the escape sequence at the start of text, or else 1.
func encodedLength(text []byte) int {
	switch {
	case text[0] != '\\':
		return 1
	case bytes.HasPrefix(text, []byte(`\u`)):
		return len(`\u0000`)
	}
	return len(`\n`)
}
