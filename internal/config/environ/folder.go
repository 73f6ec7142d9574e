package environ

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/config/privatefile"
)

// Folder keeps the environments of runs, in one private file for each root run. Its
// methods take the key of that run. The empty Folder keeps nothing.
type Folder string

// In returns the folder of environments in the local host's home. If home is empty, so is
// the folder.
func In(home string) Folder {
	if home == "" {
		return ""
	}
	return Folder(filepath.Join(home, "environments"))
}

// file is the content of one file in a [Folder].
type file struct {
	Key string `json:"run"`
	Run
}

// path names the file by a hash, because keys may differ only in letter case.
func (f Folder) path(key string) string {
	return filepath.Join(string(f), fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))))
}

// Get returns a run's environment, which is the zero value if the run brought none.
func (f Folder) Get(key string) (Run, error) {
	if f == "" {
		return Run{}, nil
	}
	saved, err := readFile(f.path(key))
	return saved.Run, err
}

func readFile(path string) (saved file, err error) {
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return saved, nil
	case err != nil:
		return saved, fmt.Errorf("read the run's environment: %w", err)
	case json.Unmarshal(data, &saved) != nil:
		return file{}, fmt.Errorf("the run's environment in %s is damaged: delete the file to use the worker's", path)
	}
	return saved, nil
}

// Put replaces a run's environment. An empty environment needs no file.
func (f Folder) Put(key string, run Run) error {
	if f == "" {
		return nil
	}
	if !run.Inherited && len(run.Passed)+len(run.Keys) == 0 {
		if err := os.Remove(f.path(key)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, err := json.Marshal(file{key, run})
	if err == nil {
		err = privatefile.Write(f.path(key), data)
	}
	if err != nil {
		return fmt.Errorf("save the run's environment: %w", err)
	}
	return nil
}

// Finish deletes the environment of a run that has finished. It keeps only [Run.Passed],
// for the runs that go on from this one.
func (f Folder) Finish(key string) error {
	run, err := f.Get(key)
	if err == nil && len(run.Vars)+len(run.Keys) == 0 && !run.Inherited {
		return nil
	}
	return f.Put(key, Run{Passed: run.Passed})
}

// Keys returns the keys of the runs that have a file.
func (f Folder) Keys() (keys []string) {
	entries, _ := os.ReadDir(string(f)) // The folder appears with its first file.
	for _, entry := range entries {
		if saved, err := readFile(filepath.Join(string(f), entry.Name())); err == nil && saved.Key != "" {
			keys = append(keys, saved.Key)
		}
	}
	return keys
}
