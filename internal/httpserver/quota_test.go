package httpserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAllowanceRefillsAndIsThenForgotten(t *testing.T) {
	q, now := NewQuotas(2, 1), time.Now()
	require.NoError(t, q.Request(Caller{User: "ada"}, now))
	require.NoError(t, q.Request(Caller{User: "ada"}, now))
	assert.Error(t, q.Request(Caller{User: "ada"}, now))
	assert.NoError(t, q.Request(Caller{User: "ada"}, now.Add(31*time.Second)))
	assert.NoError(t, q.Request(Caller{User: "bob"}, now.Add(time.Hour)))
	assert.Len(t, q.buckets, 1)
}
