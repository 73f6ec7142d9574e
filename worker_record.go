package belay

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"

	"github.com/google/uuid"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/buildinfo"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
)

// workerRecord returns what a worker tells the store about itself.
func workerRecord(config activities.Config, options WorkerOptions) store.Worker {
	host, _ := os.Hostname() // The name is only for people to read.
	self := store.Worker{
		ID: uuid.NewString(), Name: fmt.Sprintf("%d@%s", os.Getpid(), host), TaskQueue: config.TaskQueue,
		Version: buildinfo.Version(), Harnesses: map[string]string{}, Quotas: config.Quotas,
	}
	for id, def := range config.Harnesses {
		summary, _ := def.Describe() // The definitions have been validated.
		self.Harnesses[id] = digest(summary, def.Instructions, def.Setup)
	}
	c := *cmp.Or(options.Confinement, &Confinement{})
	self.UnlimitedCommands = len(c.WorkspaceRoots) > 0 && c.CommandLimits.Memory == 0
	addresses := map[string]string{}
	for name, provider := range config.Providers {
		addresses[name] = "" // The address of a program's own provider is not known.
		if builtin, ok := provider.(*providers.Provider); ok {
			addresses[name] = builtin.Address()
		}
	}
	self.Settings = map[string]string{
		"providers": digest(options.Endpoints, addresses), "repositories": digest(c.Repositories),
		"sandbox": digest(cmp.Or(c.Sandbox, harness.SandboxBestEffort)), "allow_network": digest(c.AllowNetwork),
		"policy": digest(c.Policy), "grants": digest(options.Grants), "quotas": digest(options.Quotas),
		"requests_per_minute": digest(options.RequestsPerMinute), "retention": digest(options.Retention), "private": digest(options.Private),
	}
	// This digest covers all that a request can name. Workers compare theirs to tell a misspelt
	// name from one that only some of them have.
	build, _ := debug.ReadBuildInfo()
	self.SettingsDigest = digest(
		build, self.Harnesses, self.Settings["providers"], self.Settings["repositories"], slices.Sorted(slices.Values(config.Drivers)),
		slices.Sorted(maps.Keys(config.Functions)), slices.Sorted(maps.Keys(config.Builders)),
	)
	return self
}

// digest hashes values that cannot fail to encode as JSON.
func digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil))
}
