package keyring

import (
	"cmp"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
)

var (
	row  = registry.Row{Name: "p", URL: "usual", URLVariable: "URL", KeyVariable: "KEY"}
	rows = []registry.Row{row}
)

// startedFrom returns the environment of a run that a command with these variables starts.
func startedFrom(command environ.Vars) environ.Run {
	run := environ.Inherit(command, Variables(rows))
	run.Keys = Identify(Credentials(rows, command))
	return run
}

// used returns the key that a run uses, and the address that it goes to.
func used(k Keys, run environ.Run) string {
	access := k.For(row, run)
	return cmp.Or(access.Login, access.Vars["KEY"]) + "@" + Address(row, access.Vars)
}

func TestWhichKeyGoesToWhichAddress(t *testing.T) {
	type vars = environ.Vars
	for name, c := range map[string]struct {
		command, worker, handed vars
		want                    string
	}{
		"the run's own":                    {vars{"KEY": "a"}, vars{"KEY": "w", "URL": "gateway"}, vars{"KEY": "a"}, "a@usual"},
		"at its own address":               {vars{"KEY": "a", "URL": "gateway/"}, vars{"KEY": "w"}, vars{"KEY": " a\n", "URL": "gateway"}, "a@gateway"},
		"a restarted host that has it":     {vars{"KEY": "a"}, vars{"KEY": "a"}, nil, "a@usual"},
		"never another terminal's":         {vars{"KEY": "a"}, vars{"KEY": "w"}, vars{"KEY": "b"}, "@usual"},
		"with none, the worker's account":  {vars{}, vars{"KEY": "w", "URL": "gateway"}, vars{"KEY": "b"}, "w@gateway"},
		"or else one that was handed over": {vars{}, vars{"URL": "gateway"}, vars{"KEY": "b"}, "b@usual"},
		"but none for another address":     {vars{"URL": "mine"}, vars{"KEY": "w"}, vars{"KEY": "b", "URL": "gateway"}, "@mine"},
	} {
		keys := Keys{Worker: c.worker, Handed: Credentials(rows, c.handed)}
		assert.Equal(t, c.want, used(keys, startedFrom(c.command)), name)
	}
}

func TestASavedKeyReplacesOnlyOlderKeys(t *testing.T) {
	shell := environ.Vars{"KEY": "exported"}
	keys := Keys{Worker: environ.Vars{"KEY": "worker's"}, Started: time.Now(), Logins: LoginsIn(t.TempDir()), Handed: Credentials(rows, shell)}
	before := startedFrom(shell)
	path, err := keys.Logins.Save(row, "saved")
	require.NoError(t, err)
	after := startedFrom(shell)

	assert.Equal(t, "saved@usual", used(keys, before))
	assert.Equal(t, "saved@usual", used(keys, environ.Run{}))
	assert.Equal(t, "saved@usual", used(keys, startedFrom(nil)))
	assert.Equal(t, "exported@usual", used(keys, after))
	restarted := Keys{Started: time.Now(), Logins: keys.Logins}
	assert.Equal(t, "saved@usual", used(restarted, after))

	require.NoError(t, os.WriteFile(path, []byte("pasted-by-hand"), 0o600))
	assert.Equal(t, path+" is damaged", restarted.For(row, after).LoginProblem)
	require.NoError(t, keys.Logins.Delete(row))
	assert.Equal(t, "exported@usual", used(keys, before))
	assert.ErrorIs(t, keys.Logins.Delete(row), fs.ErrNotExist)
}

func TestARunTakesANewKeyOnlyForItsOwnAddress(t *testing.T) {
	run := startedFrom(environ.Vars{"KEY": "old"})
	var ring Ring
	give := func(command environ.Vars) []string {
		assert.True(t, ring.Add(Credentials(rows, command)))
		assert.False(t, ring.Add(Credentials(rows, command)))
		return Replace(&run, Credentials(rows, command))
	}
	assert.Empty(t, give(environ.Vars{"KEY": "other", "URL": "gateway"}))
	third := Credentials(rows, environ.Vars{"KEY": "third"})
	assert.Equal(t, third, ForLost(run, third, ring.All()))
	assert.Equal(t, "@usual", used(Keys{Handed: ring.All()}, run))

	assert.Equal(t, []string{"KEY"}, give(environ.Vars{"KEY": "new"}))
	assert.Empty(t, ForLost(run, third, ring.All()))
	assert.Equal(t, "new@usual", used(Keys{Handed: ring.All()}, run))
}
