package watch

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/prototype"
	"github.com/belay/belay/internal/config/yamlfile"
)

// file is the form of a [Definition] in a watch file. The duration fields shadow
// the embedded fields with the same names, so that users can write "5m".
type file struct {
	ID      string        `json:"id"`
	Version int           `json:"version"`
	Source  yamlfile.Node `json:"source"`
	Filter  string        `json:"filter"`
	Urgent  string        `json:"urgent"`
	Notify  yamlfile.Node `json:"notify"`
	Alert   yamlfile.Node `json:"alert"`
	Triage  *struct {
		Triage
		Timeout yamlfile.Duration `json:"timeout"`
	} `json:"triage"`
	Rules
	PollInterval yamlfile.Duration `json:"poll_interval"`
	Cooldown     yamlfile.Duration `json:"cooldown"`
}

// Load reads and validates a watch file in YAML or JSON. The file may use any of
// the given adapters. To use Belay's built-in adapters, call belay.LoadWatch.
func Load(path string, adapters Adapters) (Definition, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return Definition{}, err
	}
	var f file
	if err := root.Decode(&f); err != nil {
		return Definition{}, err
	}
	d := Definition{ID: f.ID, Version: f.Version, Filter: f.Filter, Urgent: f.Urgent, Rules: f.Rules}
	d.PollInterval, d.Cooldown = time.Duration(f.PollInterval), time.Duration(f.Cooldown)
	// An explicit zero in the file means no cooldown, which Rules writes as a negative
	// value.
	if d.Cooldown == 0 && root.At("cooldown").Exists() {
		d.Cooldown = -1
	}
	var triage Triage
	if f.Triage != nil {
		triage = f.Triage.Triage
		triage.Timeout = time.Duration(f.Triage.Timeout)
		d.Triage = &triage
	}
	// In Go, zero selects the default. Someone who writes 0 in a file does not expect
	// that, so it is an error.
	if err := cmp.Or(
		notZero(root.At("version"), d.Version),
		notZero(root.At("poll_interval"), d.PollInterval),
		notZero(root.At("max_per_day"), d.MaxPerDay),
		notZero(root.At("max_urgent_per_day"), d.MaxUrgentPerDay),
		notZero(root.At("triage", "max_runs_per_day"), triage.MaxRunsPerDay),
		notZero(root.At("max_per_digest"), d.MaxPerDigest),
		notZero(root.At("max_pages"), d.MaxPages),
		notZero(root.At("max_event_bytes"), d.MaxEventBytes),
		notZero(root.At("triage", "timeout"), triage.Timeout),
		notZero(root.At("triage", "max_per_thread"), triage.MaxPerThread),
	); err != nil {
		return Definition{}, err
	}
	if d.Source, err = prototype.Decode(root.At("source"), adapters.Sources); err != nil {
		return Definition{}, err
	}
	if d.Notify, err = prototype.Decode(root.At("notify"), adapters.Destinations); err != nil {
		return Definition{}, err
	}
	if d.Alert, err = prototype.Decode(root.At("alert"), adapters.Destinations); err != nil {
		return Definition{}, err
	}
	if err := d.Validate(); err != nil {
		place, cause := fielderr.Split(err)
		return Definition{}, root.At(place...).Errorf("%w", cause)
	}
	d.Root, err = filepath.Abs(filepath.Dir(path))
	return d, err
}

func notZero[T int | time.Duration](node yamlfile.Node, value T) error {
	if value == 0 && node.Exists() {
		return node.Errorf("must be more than zero: leave it out for the default")
	}
	return nil
}
