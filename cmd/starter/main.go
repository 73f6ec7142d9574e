// Command starter is the belay command, with the local host built in.
package main

import (
	"context"
	"os"

	"github.com/belay/belay/internal/cli"
	"github.com/belay/belay/local"
)

func main() { os.Exit(cli.Main(serve)) }

func serve(ctx context.Context, h cli.Host) error {
	return local.Serve(ctx, local.Options{
		Home: h.Home, Logger: h.Logger, Background: h.Background,
		Worker: func(ctx context.Context, host *local.Host) (func(), error) {
			return h.Worker(ctx, host.ClientOptions())
		},
	})
}
