package settings

import (
	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fields"
)

// Merge fills in the settings that the flags leave out. It takes each one from the first
// of these that sets it: the flags, the earlier run, and the settings file. earlier holds
// the settings of the run that --continue goes on from, and is otherwise nil.
//
// The model stays empty if none of them names one.
func (s File) Merge(flags belay.Request, earlier *belay.Request) belay.Request {
	defaults := belay.Request{Workspace: "."}
	fields.Copy(&defaults, s)
	r := flags
	r.Prices = s.Prices // Today's prices override those of an earlier run.
	if earlier != nil {
		r = r.Or(withoutHarnessChoices(*earlier, r.Definition))
		defaults.AllowNetwork = false // A session that had no network does not gain it.
	}
	return r.Or(withoutHarnessChoices(defaults, r.Definition))
}

// withoutHarnessChoices returns defaults without the model settings that a harness file
// chooses for itself. Only a flag overrides such a choice.
func withoutHarnessChoices(defaults belay.Request, def *harness.Definition) belay.Request {
	if def == nil {
		return defaults
	}
	main := def.Models[harness.MainRole]
	if main.Name != "" {
		defaults.Model, defaults.ContextWindow = "", 0
	}
	if main.Effort != "" {
		defaults.Effort = ""
	}
	if main.Temperature != nil {
		defaults.Temperature = nil
	}
	if main.MaxOutputTokens != 0 {
		defaults.MaxOutputTokens = 0
	}
	return defaults
}
