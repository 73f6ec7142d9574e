package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// Entry is a message of the transcript.
type Entry struct {
	model.Message
	// Author is the role and the model that wrote a reply. The reply's continuation,
	// which is the provider's own state, is sent back only to the same author.
	Author string `json:"author,omitempty"`
}

// Append adds an entry to the conversation and returns its position. If the entry has
// tool calls, the following positions are reserved for their results, in the order of
// the calls.
func (tx *RunTx) Append(ctx context.Context, entry Entry) (int, error) {
	position := tx.Run.Length
	tx.Run.Length += 1 + len(entry.Calls)
	if entry.Role == model.Assistant {
		tx.Run.Round++
	}
	return position, tx.Fill(ctx, position, entry)
}

// Fill writes an entry at a position that [RunTx.Append] has reserved. It fails if the
// position has already been written.
func (tx *RunTx) Fill(ctx context.Context, position int, entry Entry) error {
	var words string
	if entry.Role != model.Tool && tx.Run.Key.Depth() == 0 {
		words = searchWords(entry.Text())
	}
	return tx.exec(ctx, `INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6)`,
		tx.Run.Key, position, tx.lastSeq, entry.Role, words, asJSON{entry})
}

// searchWords returns the text in which [Reader.Search] looks. A search is for single words, so
// repeated words are left out, and a long message is not stored twice.
func searchWords(text string) string {
	const maxRemembered = 200_000
	var words strings.Builder
	seen := map[string]struct{}{}
	for word := range strings.FieldsSeq(text) {
		if _, repeated := seen[word]; repeated {
			continue
		}
		if len(seen) == maxRemembered {
			clear(seen)
		}
		seen[word] = struct{}{}
		words.WriteString(strings.ToLower(asColumn(word)))
		words.WriteByte(' ')
	}
	return words.String()
}

// Entries returns the entries of a run's conversation whose positions are at least from
// and below to. It leaves out the results of calls that are still open.
func (r Reader) Entries(ctx context.Context, run Run, from, to int) ([]Entry, error) {
	var spans [][]Entry
	for from < to {
		span, err := all(ctx, r, jsonColumn[Entry],
			`SELECT body FROM entries WHERE run_key = $1 AND position >= $2 AND position < $3 ORDER BY position`,
			run.Key, from, to)
		if err != nil {
			return nil, err
		}
		spans = append(spans, span)
		if to = min(to, run.BaseLength); from < to {
			if run, err = r.Run(ctx, run.Base); err != nil {
				return nil, err
			}
		}
	}
	slices.Reverse(spans)
	return slices.Concat(spans...), nil
}

// Compaction is a summary that replaces the start of a conversation.
type Compaction struct {
	Summary string `json:"summary"`
	// Archive is the artifact that holds the messages that were summarised most
	// recently. Each archive names the one before it.
	Archive  Artifact `json:"archive"`
	Messages int      `json:"messages"`
}

// Compact records that the entries before cut are summarised.
func (tx *RunTx) Compact(ctx context.Context, cut int, c Compaction) error {
	tx.Run.Cut = cut
	return tx.exec(ctx, `INSERT INTO compactions VALUES ($1, $2, $3, $4)`, tx.Run.Key, cut, tx.Run.Length, asJSON{c})
}

// Compaction returns the summary of the entries before run.Cut.
func (r Reader) Compaction(ctx context.Context, run Run) (Compaction, error) {
	return one(ctx, r, jsonColumn[Compaction], `SELECT body FROM compactions WHERE run_key = $1 AND cut = $2`, run.Key, run.Cut)
}

// rewind returns a run as it was after the last round that was complete at the event
// numbered seq.
func (r Reader) rewind(ctx context.Context, key runid.Key, seq int64) (Run, error) {
	run, err := r.Run(ctx, key)
	if err != nil {
		return run, err
	}
	type mark struct {
		position int
		seq      int64
		role     model.Role
	}
	marks, err := all(ctx, r, func(m *mark) []any { return []any{&m.position, &m.seq, &m.role} },
		`SELECT position, seq, role FROM entries WHERE run_key = $1 AND position < $2 ORDER BY position`, key, run.Length)
	if err != nil {
		return run, err
	}
	n := 0
	for n < len(marks) && marks[n].position == run.BaseLength+n && marks[n].seq <= seq {
		n++
	}
	// Do not cut inside a round: step back while the next position holds a tool result
	// or is reserved for one.
	for n > 0 && run.BaseLength+n < run.Length &&
		(n == len(marks) || marks[n].position != run.BaseLength+n || marks[n].role == model.Tool) {
		n--
	}
	for _, dropped := range marks[n:] {
		if dropped.role == model.Assistant {
			run.Round--
		}
	}
	run.Length = run.BaseLength + n
	run.Cut, err = one(ctx, r, plainColumn[int],
		`SELECT COALESCE(MAX(cut), 0) FROM compactions WHERE run_key = $1 AND length <= $2`, key, run.Length)
	return run, err
}

// ForkSeq returns the last event of the conversation that a fork at the event seq gets.
func (r Reader) ForkSeq(ctx context.Context, key runid.Key, seq int64) (int64, error) {
	run, err := r.rewind(ctx, key, seq)
	if err != nil {
		return 0, err
	}
	return one(ctx, r, plainColumn[int64], `SELECT COALESCE(MAX(seq), 0) FROM entries WHERE run_key = $1 AND position < $2`, key, run.Length)
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// Search returns the newest messages of a user's other sessions that hold every
// word of the query, in any letter case.
func (r Reader) Search(ctx context.Context, id harness.Identity, query string, limit int) ([]harness.Passage, error) {
	words := strings.Fields(strings.ToLower(asColumn(query)))
	if len(words) == 0 || len(words) > 32 {
		return nil, errors.New("a search takes 1 to 32 words")
	}
	args, where := []any{id.Tenant, id.User, id.Session, min(max(limit, 1), 100)}, ""
	for _, word := range words {
		args = append(args, "%"+likeEscaper.Replace(word)+"%")
		where += fmt.Sprintf(` AND words LIKE $%d ESCAPE '\'`, len(args))
	}
	type hit struct {
		harness.Passage
		entry Entry
	}
	hits, err := all(ctx, r, func(h *hit) []any { return []any{&h.Session, asMicros{&h.Time}, asJSON{&h.entry}} },
		`SELECT session, created_at, body FROM runs JOIN entries ON run_key = key
		 WHERE tenant = $1 AND parent_key = '' AND user_id = $2 AND session <> $3`+where+`
		 ORDER BY created_at DESC, position DESC LIMIT $4`, args...)
	passages := make([]harness.Passage, len(hits))
	for i, h := range hits {
		h.Role, h.Text = h.entry.Role, h.entry.Text()
		passages[i] = h.Passage
	}
	return passages, err
}
