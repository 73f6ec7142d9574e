package store

import (
	"context"
	"slices"

	"github.com/belay/belay/harness"
)

// Documents returns one user's documents.
func (s *Store) Documents(id harness.Identity) harness.Documents { return documents{s, id} }

type documents struct {
	store *Store
	id    harness.Identity
}

const inSpace = ` FROM documents WHERE tenant = $1 AND user_id = $2 AND space = $3`

func (d documents) Get(ctx context.Context, space, name string) (string, error) {
	return orNotExist(one(ctx, d.store.Reader, plainColumn[string], `SELECT body`+inSpace+` AND name = $4`, d.id.Tenant, d.id.User, space, name))
}

func (d documents) Put(ctx context.Context, space, name, text string) error {
	return d.store.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO documents VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (tenant, user_id, space, name) DO UPDATE SET body = excluded.body`,
			d.id.Tenant, d.id.User, space, name, []byte(text))
	})
}

func (d documents) Delete(ctx context.Context, space, name string) error {
	return d.store.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `DELETE`+inSpace+` AND name = $4`, d.id.Tenant, d.id.User, space, name)
	})
}

func (d documents) List(ctx context.Context, space string) ([]string, error) {
	names, err := all(ctx, d.store.Reader, plainColumn[string], `SELECT name`+inSpace, d.id.Tenant, d.id.User, space)
	slices.Sort(names) // PostgreSQL's order depends on its locale.
	return names, err
}
