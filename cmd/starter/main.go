// Command starter builds the belay command. It joins the command-line interface, in
// internal/cli, to package local, which embeds the Temporal server. Keeping the two
// apart lets the interface be compiled and tested without the server.
package main

import (
	"context"
	"os"

	_ "github.com/belay/belay/cmd/starter/internal/gcdelay" // for a faster start
	"github.com/belay/belay/internal/cli"
	"github.com/belay/belay/local"
)

func main() { os.Exit(cli.Main(serve)) }

func serve(ctx context.Context, h cli.Host) error {
	return local.Serve(ctx, local.Options{
		Home: h.Home, Logger: h.Logger, Background: h.Background,
		Worker: func(ctx context.Context, host *local.Host) (func(), error) {
			return h.Worker(ctx, host.ClientOptions(), host.Mount)
		},
	})
}
