package keyring

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/belay/belay/internal/config/privatefile"
	"github.com/belay/belay/internal/providers/registry"
)

// Logins is the folder of the keys that "belay login" has saved, with one private file
// for each key. The empty Logins has no keys.
type Logins string

// LoginsIn returns the logins in the local host's home. If home is empty, there are none.
func LoginsIn(home string) Logins {
	if home == "" {
		return ""
	}
	return Logins(filepath.Join(home, "keys"))
}

type login struct {
	Key   string    `json:"key"`
	Saved time.Time `json:"saved"`
}

// CheckLogin returns an error if a provider has no use for a saved key.
func CheckLogin(row registry.Row) error {
	switch {
	case row.Settings.KeyCommand != nil:
		return fmt.Errorf("%s gets its keys from providers.%s.key_command: remove that setting to save a key", row.Title, row.Name)
	case row.API == registry.Script || row.KeyVariable == "" && row.URLVariable != "":
		return fmt.Errorf("the provider %s takes no key", row.Name)
	}
	return nil
}

// path names a key's file after its variable, so that providers that share a variable
// also share a login.
func (l Logins) path(row registry.Row) string {
	return filepath.Join(string(l), cmp.Or(row.KeyVariable, "provider-"+row.Name)+".json")
}

// Save saves a provider's key, and returns the path of its file.
func (l Logins) Save(row registry.Row, key string) (path string, err error) {
	data, err := json.Marshal(login{Key: key, Saved: time.Now()})
	if err != nil {
		return "", err
	}
	return l.path(row), privatefile.Write(l.path(row), data)
}

// Delete deletes a provider's key. It returns [fs.ErrNotExist] if none is saved.
func (l Logins) Delete(row registry.Row) error { return os.Remove(l.path(row)) }

// read returns the zero login if no key is saved.
func (l Logins) read(row registry.Row) (saved login, err error) {
	if l == "" || CheckLogin(row) != nil {
		return saved, nil
	}
	data, err := os.ReadFile(l.path(row))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return saved, nil
	case err == nil && json.Unmarshal(data, &saved) != nil:
		return login{}, fmt.Errorf("%s is damaged", l.path(row))
	}
	return saved, err
}
