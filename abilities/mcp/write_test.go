package mcp

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
)

// slowConnection takes some time over each write.
type slowConnection struct {
	sdk.Connection
	delay time.Duration
	pipe  *os.File
}

func (c slowConnection) Write(context.Context, jsonrpc.Message) error {
	time.Sleep(c.delay)
	_, err := c.pipe.WriteString("message")
	return err
}

func TestACancelledWriteSpoilsNoLaterCall(t *testing.T) {
	for name, stalls := range map[string]bool{"a slow write keeps the server": false, "after a stalled write, no call counts as sent": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				serversEnd, stdin, err := os.Pipe()
				require.NoError(t, err)
				defer serversEnd.Close()
				defer stdin.Close()
				connection := slowConnection{delay: writeGrace / 2, pipe: stdin}
				if stalls {
					connection.delay = 2 * writeGrace
				}
				p := &process{Connection: connection, stdin: stdin}

				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				require.Equal(t, stalls, p.Write(ctx, &jsonrpc.Request{}) != nil)

				var next delivery
				err = p.Write(context.WithValue(t.Context(), deliveryKey{}, &next), &jsonrpc.Request{})
				require.Equal(t, stalls, err != nil)
				require.Equal(t, !stalls, next.taken.Load())
			})
		})
	}
}
