package belay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/secret"
	"github.com/belay/belay/internal/files/clone"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

// Repository is a git repository that a worker may clone for a run; see [Request.Repository].
type Repository struct {
	// URL is an address that git takes, or an absolute path. It must hold no password.
	URL string `json:"url"`
	// TokenFile, if set, holds the token or password for an HTTPS server. Commands cannot read
	// its folder, so give it a folder of its own.
	TokenFile string `json:"token_file"`
	// Username goes with the token. The default suits GitHub, GitLab and Gitea.
	Username string `json:"username"`

	// Tenants lists the tenants whose users may work on the repository, or has "*" for all.
	Tenants []string `json:"tenants"`
	// Refs lists the branches and tags that a run may start from, as patterns for [path.Match].
	// The first is the default. Without any, runs start from the repository's default branch.
	Refs []string `json:"refs"`
	// Push allows [Run.Push].
	Push bool `json:"push"`
}

// parse validates r, and returns it with the paths that commands must not read.
func (r Repository) parse() (parsed activities.Repository, hidden []string, err error) {
	if err := r.checkURL(); err != nil {
		return parsed, nil, fielderr.At(err, "url")
	}
	if len(r.Tenants) == 0 {
		return parsed, nil, errors.New(`list the tenants that may use it, or write tenants: ["*"]`)
	}
	for i, tenant := range r.Tenants {
		if tenant != budgets.Each && !runid.Valid(tenant) {
			return parsed, nil, fielderr.At(fmt.Errorf(`use "*", or a name of %s`, runid.Rule), "tenants", i)
		}
	}
	for i, pattern := range r.Refs {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.HasPrefix(pattern, "refs/") {
			return parsed, nil, fielderr.At(errors.New("use the short name of a branch or a tag, or a pattern such as release/*"), "refs", i)
		}
	}
	if r.TokenFile != "" {
		if r.TokenFile, err = filepath.Abs(r.TokenFile); err != nil {
			return parsed, nil, err
		}
		// Hiding only the file would not hide one that replaces it while a command runs.
		folder := filepath.Dir(r.TokenFile)
		if home, _ := os.UserHomeDir(); folder == home || filepath.Dir(folder) == "/" {
			return parsed, nil, fielderr.At(fmt.Errorf("its folder is hidden from commands, which need %s: give it a folder of its own", folder), "token_file")
		}
		hidden = append(hidden, folder)
	}
	if folder := strings.TrimPrefix(r.URL, "file://"); filepath.IsAbs(folder) {
		hidden = append(hidden, folder)
	}
	return activities.Repository{
		Remote:  clone.Remote{URL: r.URL, TokenFile: r.TokenFile, Username: r.Username},
		Tenants: slices.Clone(r.Tenants), Refs: slices.Clone(r.Refs), Push: r.Push,
	}, hidden, nil
}

// checkURL never quotes the URL, which may hold a password.
func (r Repository) checkURL() error {
	isHTTP := strings.HasPrefix(r.URL, "https://") || strings.HasPrefix(r.URL, "http://")
	address, err := url.Parse(r.URL)
	switch {
	case !filepath.IsAbs(r.URL) && !strings.Contains(r.URL, ":"), isHTTP && err != nil:
		return errors.New("write an address such as https://HOST/PATH or git@HOST:PATH, or an absolute path")
	case isHTTP && address.User != nil, len(secret.In("url", r.URL)) > 0:
		return errors.New("it holds a user or a password: use username and token_file instead")
	case r.TokenFile != "" && (!isHTTP || address.Scheme == "http" && !net.ParseIP(address.Hostname()).IsLoopback()):
		return errors.New("a token works only with an address that starts with https://")
	}
	return nil
}

// Pushed says what [Run.Push] has done.
type Pushed struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// Push sends the files in the clone of a finished run to a branch of its [Request.Repository], as one
// commit. [Run.Diff] shows them first. The branch belongs to the clone, so a later push from the same session adds a commit to it.
// If no file has changed since the last push, Push returns that push's commit.
func (r *Run) Push(ctx context.Context) (Pushed, error) {
	done, err := r.doFileTask(ctx, wire.FileTask{Action: wire.Push})
	return Pushed{Branch: done.Branch, Commit: done.Commit}, err
}
