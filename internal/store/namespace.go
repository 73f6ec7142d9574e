package store

import "context"

// Namespace identifies a Temporal namespace. The ID tells apart namespaces that
// have the same name on different clusters.
type Namespace struct{ Name, ID string }

// Namespace returns the namespace that the store belongs to, or the zero value if
// it belongs to none yet.
func (r Reader) Namespace(ctx context.Context) (Namespace, error) {
	return OrZero(one(ctx, r, func(n *Namespace) []any { return []any{&n.Name, &n.ID} }, `SELECT name, id FROM temporal_namespace`))
}

// ReplaceNamespace sets the store's namespace to next, unless another process has
// changed it from old in the meantime. The zero value of old stands for no namespace.
func (s *Store) ReplaceNamespace(ctx context.Context, old, next Namespace) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `INSERT INTO temporal_namespace VALUES (1, $1, $2) ON CONFLICT (singleton)
			DO UPDATE SET name = excluded.name, id = excluded.id WHERE temporal_namespace.id = $3`, next.Name, next.ID, old.ID)
	})
}
