package localhost

import (
	"context"
	"net"
	"time"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// ClientOptions returns the options of a Temporal client for the host of home, which
// need not be running yet. The caller adds a logger.
//
// The client looks up the host's address each time it connects, so it keeps working
// after the host restarts, even on another port. It accepts only a server with the
// home's certificate, so another program that takes the host's old port learns nothing.
func ClientOptions(home string) (client.Options, error) {
	cred, err := loadCredential(home)
	if err != nil {
		return client.Options{}, err
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		alive, err := isLocked(home, ownerLock)
		if err != nil {
			return nil, err
		}
		if !alive {
			return nil, ErrNotRunning
		}
		r, err := readRecord(home)
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", r.TemporalAddress)
	}
	return client.Options{
		HostPort:  "passthrough:///" + serverName,
		Namespace: Namespace,
		ConnectionOptions: client.ConnectionOptions{
			TLS:             cred.ClientTLS(),
			GrpcCompression: &client.GrpcCompressionNone{},
			DialOptions: []grpc.DialOption{
				grpc.WithContextDialer(dial),
				grpc.WithConnectParams(grpc.ConnectParams{
					Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
					MinConnectTimeout: 5 * time.Second,
				}),
				// Make a call during a restart wait for the new host, up to the call's
				// deadline. Otherwise it would fail at once, and the SDK's own retries
				// are slower.
				grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
			},
		},
	}, nil
}
