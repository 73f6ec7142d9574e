package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/belay/belay/internal/text/bigjson"
)

// Reader has the store's queries. Both [Store] and [Tx] embed it, so a query works
// inside or outside a transaction.
type Reader struct{ db querier }

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (tx *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.db.ExecContext(ctx, query, args...)
	return err
}

// changed runs a statement and reports whether it touched a row.
func (tx *Tx) changed(ctx context.Context, query string, args ...any) (bool, error) {
	result, err := tx.db.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// all returns the rows of a query. fields returns a pointer into a T for each column.
func all[T any](ctx context.Context, r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	return allUntil(ctx, r, func(T) bool { return false }, fields, query, args...)
}

// allUntil is like [all], but ends after the first row for which isLast is true.
func allUntil[T any](ctx context.Context, r Reader, isLast func(T) bool, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, connectionError(err)
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(fields(&value)...); err != nil {
			return nil, err
		}
		values = append(values, value)
		if isLast(value) {
			break
		}
	}
	return values, rows.Err()
}

// one returns the first row of a query, or [ErrNotFound] if it has none.
func one[T any](ctx context.Context, r Reader, fields func(*T) []any, query string, args ...any) (value T, err error) {
	values, err := all(ctx, r, fields, query, args...)
	if err != nil {
		return value, err
	}
	if len(values) == 0 {
		return value, ErrNotFound
	}
	return values[0], nil
}

// OrZero turns [ErrNotFound] into the zero value.
func OrZero[T any](value T, err error) (T, error) {
	if errors.Is(err, ErrNotFound) {
		return value, nil
	}
	return value, err
}

// connectionError keeps a failure to connect from matching [fs.ErrNotExist], which
// abilities take to mean that a document or an artifact is absent. The driver
// gives such an error while PostgreSQL restarts and its Unix socket is gone.
func connectionError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(err.Error())
	}
	return withPoolerAdvice(err)
}

// orNotExist turns [ErrNotFound] into [fs.ErrNotExist] itself, as the interfaces
// of package harness promise.
func orNotExist[T any](value T, err error) (T, error) {
	if errors.Is(err, ErrNotFound) {
		return value, fs.ErrNotExist
	}
	return value, err
}

func plainColumn[T any](value *T) []any { return []any{value} }
func jsonColumn[T any](value *T) []any  { return []any{asJSON{value}} }

// asJSON stores a value as JSON. To scan, it must hold a pointer.
type asJSON struct{ value any }

// Value does not escape HTML, so that a model gets its own arguments back as it wrote them.
func (j asJSON) Value() (driver.Value, error) { return bigjson.MarshalPlain(j.value) }

func (j asJSON) Scan(column any) error {
	switch column := column.(type) {
	case nil:
		return nil
	case []byte:
		return bigjson.Unmarshal(column, j.value)
	}
	return fmt.Errorf("want JSON as bytes, not %T", column)
}

// asMicros stores a time as Unix microseconds, and the zero time as zero.
type asMicros struct{ time *time.Time }

func (m asMicros) Value() (driver.Value, error) {
	if m.time.IsZero() {
		return int64(0), nil
	}
	return m.time.UnixMicro(), nil
}

func (m asMicros) Scan(column any) error {
	micros, ok := column.(int64)
	if !ok {
		return fmt.Errorf("want a time as an integer, not %T", column)
	}
	if micros != 0 {
		*m.time = time.UnixMicro(micros).UTC()
	}
	return nil
}

// Now returns the current time in UTC, at the precision with which times are stored.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
