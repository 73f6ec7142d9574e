package workercmd

import (
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/workercmd/apiserver"
)

// validateAPI checks the settings of the HTTP API, if there are any. It also hides the
// API's secret files from the commands that runs execute. Call it after the
// harnesses have been loaded.
func (c *Config) validateAPI() (err error) {
	if c.API == nil {
		return nil
	}
	secrets := []*string{&c.API.TokensFile, &c.API.TLSCert, &c.API.TLSKey}
	if c.API.OIDC != nil {
		secrets = append(secrets, &c.API.OIDC.ClientSecretFile)
	}
	for _, file := range secrets {
		if *file != "" {
			*file = anchor.Path(c.dir, *file)
			c.Hidden = append(c.Hidden, *file)
		}
	}
	var served []string
	for _, def := range c.definitions {
		served = append(served, def.ID)
	}
	if c.API.Harnesses == nil {
		c.API.Harnesses = served
	}
	for _, id := range c.API.Harnesses {
		if !slices.Contains(served, id) {
			return fmt.Errorf("api: the worker has no harness %q; it has %q", id, served)
		}
	}
	if c.api, err = apiserver.New(*c.API, c.ConsoleURL); err != nil {
		return fmt.Errorf("api: %w", err)
	}
	return nil
}

// serveAPI serves the HTTP API, if it is configured, until stop is called.
func (c *Config) serveAPI(client *belay.Client, logger *zap.Logger) (stop func(), err error) {
	if c.api == nil {
		return func() {}, nil
	}
	address, stop, err := c.api.Start(client, logger)
	if err == nil {
		logger.Info("serving the API", zap.String("address", address))
	}
	return stop, err
}
