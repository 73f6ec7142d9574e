package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/buildinfo"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/usage"
)

// versionCommand prints the same line as the flag --version.
func versionCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program, and the commit that it was built from",
		Args:  usage.Takes(""),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.Stdout, "belay version", buildinfo.Version())
			return err
		},
	}
}
