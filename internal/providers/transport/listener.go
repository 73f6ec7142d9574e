package transport

// Listener receives the pieces of a streamed text. It may be nil.
type Listener func(piece string)

// Send passes a piece to the listener, unless the piece is empty.
func (l Listener) Send(piece string) {
	if l != nil && piece != "" {
		l(piece)
	}
}
