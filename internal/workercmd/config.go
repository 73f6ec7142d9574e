package workercmd

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/quotafile"
	"github.com/belay/belay/internal/text/keyword"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/internal/workercmd/apiserver"
	"github.com/belay/belay/model/endpoint"
	"github.com/belay/belay/presets"
	"github.com/belay/belay/watch"
)

const defaultListen = "127.0.0.1:9090"

// Config is the contents of a worker's settings file. docs/fleet.md explains each
// key. Relative paths are resolved against the folder that holds the file.
type Config struct {
	Listen    string `json:"listen"`
	TaskQueue string `json:"task_queue"`
	StateDir  string `json:"state_dir"`

	// Harnesses lists the names of presets and the paths of harness files.
	Harnesses      []string        `json:"harnesses"`
	WorkspaceRoots []string        `json:"workspace_roots"`
	ScriptRoots    []string        `json:"script_roots"`
	Hidden         []string        `json:"hidden"`
	Sandbox        harness.Sandbox `json:"sandbox"`
	AllowNetwork   bool            `json:"allow_network"`
	Private        bool            `json:"private"`

	Repositories  map[string]belay.Repository `json:"repositories"`
	CommandLimits struct {
		Memory    byteSize `json:"memory"`
		Processes int      `json:"processes"`
	} `json:"command_limits"`

	Policy approvals.Rules `json:"policy"`
	Grants harness.Grants  `json:"grants"`

	Providers map[string]endpoint.Config `json:"providers"`

	Retention yamlfile.Age      `json:"retention"`
	API       *apiserver.Config `json:"api"`

	// routes, below, holds what Notify says.
	Notify     yamlfile.Node `json:"notify"`
	ConsoleURL string        `json:"console_url"`

	Watches struct {
		Folders   []string         `json:"folders"`
		Variables []string         `json:"variables"`
		GmailPush *belay.GmailPush `json:"gmail_push"`
		Webhooks  struct {
			Listen string `json:"listen"`
		} `json:"webhooks"`
	} `json:"watches"`

	Quotas            budgets.Quotas    `json:"quotas"`
	RequestsPerMinute map[string]int    `json:"requests_per_minute"`
	MaxActivities     int               `json:"max_activities"`
	MaxWorkflowTasks  int               `json:"max_workflow_tasks"`
	MaxCachedRuns     int               `json:"max_cached_runs"`
	EagerActivities   bool              `json:"eager_activities"`
	HeartbeatTimeout  yamlfile.Duration `json:"heartbeat_timeout"`
	HeartbeatInterval yamlfile.Duration `json:"heartbeat_interval"`
	Drain             yamlfile.Duration `json:"drain"`

	// dir is the folder that holds the settings file.
	dir         string
	definitions []harness.Definition
	routes      []watch.NoticeRoute
	api         *apiserver.Server
}

func defaults() Config {
	return Config{
		Listen: defaultListen, TaskQueue: belay.DefaultTaskQueue, Sandbox: harness.SandboxBestEffort,
		MaxActivities: 200, MaxWorkflowTasks: 100, MaxCachedRuns: 1000,
		HeartbeatTimeout: yamlfile.Duration(30 * time.Second), Drain: yamlfile.Duration(20 * time.Second),
	}
}

// read loads a settings file over the defaults, and makes its paths absolute.
func (c *Config) read(file string) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	root, err := yamlfile.ParseFile(file)
	if err != nil {
		return err
	}
	if err := root.Decode(c); err != nil {
		return err
	}
	if c.Providers, err = registry.Read(root.At("providers")); err != nil {
		return err
	}
	if c.Quotas, err = quotafile.Read(root.At("quotas")); err != nil {
		return err
	}
	c.dir, c.Sandbox = filepath.Dir(file), keyword.Fold(c.Sandbox)
	if c.routes, err = notify.ReadRoutes(c.Notify, c.dir); err != nil {
		return err
	}
	c.Hidden = slices.Concat(c.Hidden, []string{file}, notify.SecretFiles(c.Notify))
	c.StateDir = anchor.Path(c.dir, c.StateDir)
	for name, repository := range c.Repositories {
		repository.TokenFile = anchor.Path(c.dir, repository.TokenFile)
		c.Repositories[name] = repository
	}
	for _, paths := range [][]string{c.WorkspaceRoots, c.ScriptRoots, c.Hidden, c.Watches.Folders} {
		if slices.Contains(paths, "") {
			return fmt.Errorf("%s: a list of paths has an empty entry: remove it", file)
		}
		for i := range paths {
			paths[i] = anchor.Path(c.dir, paths[i])
		}
	}
	return nil
}

// validate checks the settings and loads the harnesses.
func (c *Config) validate() error {
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return fmt.Errorf("listen is %q: write it as HOST:PORT or :PORT", c.Listen)
	}
	// The SDK polls two workflow queues, the shared one and the worker's sticky one,
	// and needs a slot for each.
	if c.MaxActivities < 1 || c.MaxWorkflowTasks < 2 {
		return fmt.Errorf("max_activities is %d and max_workflow_tasks is %d: they must be at least 1 and 2", c.MaxActivities, c.MaxWorkflowTasks)
	}
	if c.MaxCachedRuns < 2 {
		return fmt.Errorf("max_cached_runs is %d: it must be at least 2", c.MaxCachedRuns)
	}
	if time.Duration(c.HeartbeatTimeout) < time.Second {
		return fmt.Errorf("heartbeat_timeout is %v: it must be at least 1s", c.HeartbeatTimeout)
	}

	if link, err := url.Parse(c.ConsoleURL); c.ConsoleURL != "" && (err != nil || link.Host == "" || strings.TrimSuffix(link.Path, "/") != "/console") {
		return fmt.Errorf("console_url is %q: write it like https://belay.example.com/console", c.ConsoleURL)
	}
	if _, _, err := net.SplitHostPort(c.Watches.Webhooks.Listen); err != nil && c.Watches.Webhooks.Listen != "" {
		return fmt.Errorf("watches.webhooks: listen is %q: write it as HOST:PORT", c.Watches.Webhooks.Listen)
	}
	if push := c.Watches.GmailPush; push != nil {
		if err := push.Validate(); err != nil {
			return fmt.Errorf("watches.gmail_push: %w", err)
		}
	}

	rows, err := registry.With(c.Providers)
	if err != nil {
		return fielderr.At(err, "providers")
	}
	names := registry.Names(rows)
	for provider, limit := range c.RequestsPerMinute {
		if !slices.Contains(names, provider) {
			return fmt.Errorf("requests_per_minute: unknown provider %q: %s", provider, suggest.For(provider, names))
		} else if limit < 1 {
			return fmt.Errorf("requests_per_minute: %s is %d: for no limit, leave it out", provider, limit)
		}
	}
	if err := c.confinement().Validate(); err != nil {
		return err
	}

	catalog := presets.Catalog()
	if c.Harnesses == nil {
		c.definitions = catalog.Bases
	}
	for _, name := range c.Harnesses {
		def, preset := catalog.Base(name)
		if !preset {
			if def, err = catalog.Load(anchor.Path(c.dir, name)); err != nil {
				return fmt.Errorf("harnesses: %w", err)
			}
		}
		if slices.ContainsFunc(c.definitions, func(other harness.Definition) bool { return other.ID == def.ID }) {
			return fmt.Errorf("harnesses: %s has the ID %q, which an earlier one has too", name, def.ID)
		}
		c.definitions = append(c.definitions, def)
	}
	return c.validateAPI()
}

func (c *Config) confinement() *belay.Confinement {
	hidden := slices.Concat(c.Hidden, credentialFiles())
	// Watch folders hold tenants' secrets, so they are hidden from every run's commands.
	// For a path with a placeholder, the folder above the placeholder is hidden.
	for _, folder := range c.Watches.Folders {
		if fixed, _, varies := strings.Cut(folder, "{"); varies {
			folder = filepath.Dir(fixed)
		}
		hidden = append(hidden, folder)
	}
	return &belay.Confinement{
		WorkspaceRoots: c.WorkspaceRoots, ScriptRoots: c.ScriptRoots, Hidden: hidden, Sandbox: c.Sandbox, AllowNetwork: c.AllowNetwork,
		Policy: c.Policy, Repositories: c.Repositories,
		CommandLimits: harness.CommandLimits{Memory: int64(c.CommandLimits.Memory), Processes: c.CommandLimits.Processes},
	}
}

func (c *Config) workerOptions() belay.WorkerOptions {
	return belay.WorkerOptions{
		Harnesses: c.definitions, StateDir: c.StateDir, Private: c.Private,
		HeartbeatTimeout: time.Duration(c.HeartbeatTimeout), HeartbeatInterval: time.Duration(c.HeartbeatInterval),
		Watches: belay.WatchOptions{
			Access:    watch.Access{Folders: c.Watches.Folders, Variables: c.Watches.Variables},
			GmailPush: c.Watches.GmailPush, ListenForWebhooks: c.Watches.Webhooks.Listen,
		},
		Retention: time.Duration(c.Retention), Notify: c.routes, ConsoleURL: c.ConsoleURL,
		Confinement: c.confinement(), Grants: c.Grants, RequestsPerMinute: c.RequestsPerMinute, Endpoints: c.Providers, Quotas: c.Quotas,
		Temporal: worker.Options{
			MaxConcurrentActivityExecutionSize: c.MaxActivities, MaxConcurrentWorkflowTaskExecutionSize: c.MaxWorkflowTasks,
			DisableEagerActivities: !c.EagerActivities, WorkerStopTimeout: time.Duration(c.Drain),
		},
	}
}
