package apiserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
)

// rereadAfter is the longest that a change to the token file takes to apply.
const rereadAfter = 5 * time.Second

type token struct {
	sum          [sha256.Size]byte
	tenant, user string
}

// readTokens reads a file of token hashes. Its errors never quote a hash, because the
// value may be a token that was pasted by mistake.
func readTokens(path string) ([]token, error) {
	var file struct {
		Tokens []struct {
			SHA256 string `json:"sha256"`
			Tenant string `json:"tenant"`
			User   string `json:"user"`
		} `json:"tokens"`
	}
	if err := yamlfile.ReadFile(path, &file); err != nil {
		return nil, err
	}
	tokens, seen := make([]token, len(file.Tokens)), map[[sha256.Size]byte]bool{}
	for i, entry := range file.Tokens {
		sum, err := hex.DecodeString(strings.TrimSpace(entry.SHA256))
		if err != nil || len(sum) != sha256.Size {
			return nil, fmt.Errorf(`%s: tokens[%d].sha256 must be the 64 hex digits from: printf %%s "$TOKEN" | sha256sum`, path, i)
		}
		if !runid.Valid(entry.Tenant) || !runid.Valid(entry.User) {
			return nil, fmt.Errorf("%s: tokens[%d] needs a tenant and a user, each of %s", path, i, runid.Rule)
		}
		tokens[i] = token{[sha256.Size]byte(sum), entry.Tenant, entry.User}
		if seen[tokens[i].sum] {
			return nil, fmt.Errorf("%s: tokens[%d] has the hash of an earlier one: give each user a token of their own", path, i)
		}
		seen[tokens[i].sum] = true
	}
	return tokens, nil
}

// tokenFile checks tokens against a file, and follows changes to it.
type tokenFile struct {
	path   string
	logger *zap.Logger

	mu     sync.Mutex
	tokens []token
	readAt time.Time
}

func (f *tokenFile) current() []token {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) > rereadAfter {
		f.readAt = time.Now()
		if tokens, err := readTokens(f.path); err != nil {
			f.logger.Error("the file of tokens is not valid, so its last good version still applies", zap.Error(err))
		} else {
			f.tokens = tokens
		}
	}
	return f.tokens
}

// authenticate compares the token with every hash in constant time, so that its
// duration does not reveal which hash matched.
func (f *tokenFile) authenticate(_ context.Context, presented string) (tenant, user string, err error) {
	sum, tokens, match := sha256.Sum256([]byte(presented)), f.current(), -1
	for i := range tokens {
		match = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(sum[:], tokens[i].sum[:]), i, match)
	}
	if match < 0 {
		return "", "", errors.New("unknown token")
	}
	return tokens[match].tenant, tokens[match].user, nil
}
