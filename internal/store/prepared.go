package store

import (
	"context"
	"database/sql"
	"sync"
)

// statements compiles each query once. SQLite's driver would otherwise parse it
// on every use, which costs about as much as running it. Values are always
// parameters, so the set of queries is small.
type statements struct {
	db       *sql.DB
	compiled sync.Map // from the query to its *sql.Stmt
}

func (s *statements) get(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.compiled.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.db.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if first, loaded := s.compiled.LoadOrStore(query, stmt); loaded {
		return first.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

// prepared is a [querier] that uses compiled statements, within tx if that is set.
type prepared struct {
	*statements
	tx *sql.Tx
}

func (p prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := p.get(ctx, query)
	if err != nil || p.tx == nil {
		return stmt, err
	}
	return p.tx.StmtContext(ctx, stmt), nil
}

// context returns the context for a statement. The driver starts a goroutine for each statement that
// can be cancelled. A transaction's statements are short, and its own context already ends it.
func (p prepared) context(ctx context.Context) context.Context {
	if p.tx == nil || ctx.Err() != nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

func (p prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(p.context(ctx), args...)
}

func (p prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(p.context(ctx), args...)
}
