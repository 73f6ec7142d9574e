package transport

import "strings"

// Pieces gathers a text that is streamed. Unlike a [strings.Builder], it copies nothing until
// the whole is needed, so it shares its memory with the listeners that got the same pieces.
type Pieces struct {
	list []string
	size int
}

// Add appends a piece.
func (p *Pieces) Add(piece string) {
	if piece != "" {
		p.list = append(p.list, piece)
		p.size += len(piece)
	}
}

// Len returns the length of the text in bytes.
func (p *Pieces) Len() int { return p.size }

// EndsWith reports whether the last byte of the text is c.
func (p *Pieces) EndsWith(c byte) bool {
	if p.size == 0 {
		return false
	}
	last := p.list[len(p.list)-1]
	return last[len(last)-1] == c
}

// String returns the text. A second call does not copy it again.
func (p *Pieces) String() string {
	text := strings.Join(p.list, "")
	if len(p.list) > 1 {
		p.list = []string{text}
	}
	return text
}
