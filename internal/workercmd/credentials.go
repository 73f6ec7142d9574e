package workercmd

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"go.temporal.io/sdk/contrib/envconfig"
)

// credentialFiles returns the files that hold this worker's credentials for Temporal
// and PostgreSQL. They are hidden from the commands that runs execute, because they
// give access to the runs of every tenant.
func credentialFiles() []string {
	files := []string{os.Getenv("TEMPORAL_CONFIG_FILE"), os.Getenv("PGPASSFILE"), os.Getenv("PGSERVICEFILE"), os.Getenv("PGSSLKEY")}
	// The error can be ignored here, because the worker reports it when it connects.
	if profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{}); err == nil && profile.TLS != nil {
		files = append(files, profile.TLS.ClientKeyPath)
	}
	if database, err := url.Parse(os.Getenv("BELAY_DATABASE_URL")); err == nil {
		query := database.Query()
		files = slices.Concat(files, query["passfile"], query["servicefile"], query["sslkey"])
	}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".pg_service.conf"), filepath.Join(home, ".postgresql"))
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}
