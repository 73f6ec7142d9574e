// Package outside stands for the outside world in a chaos trial. It is a service that
// records each effect, digest and notice as it arrives, including repeats.
package outside

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/test/chaos/check"
)

// Gate says whether an effect is allowed, and by whom.
type Gate string

// The gates.
const (
	Free      Gate = "free"      // a policy allows it
	Approved  Gate = "approved"  // the operator is asked, and says yes
	Refused   Gate = "refused"   // the operator is asked, and says no
	Deferred  Gate = "deferred"  // the operator says no, and says yes once the run is continued
	Forbidden Gate = "forbidden" // a policy denies it
	Ungranted Gate = "ungranted" // a policy allows it, but the job is not granted its tool
)

// Args are the arguments of the tools that act on the world.
type Args struct {
	Effect string `json:"effect"`
	Job    string `json:"job"`
	Gate   Gate   `json:"gate"`
}

// World is the service. The zero value is ready, and safe for concurrent use.
type World struct {
	mu      sync.Mutex
	ledger  []check.Effect
	digests map[string][]check.Digest
	notices map[string][]check.Notice
	// denied holds the last time at which Happened returned false for each effect.
	denied map[string]time.Time
	stale  int
}

// Happened reports whether an effect has happened. To keep the answer "no" true, the
// world then refuses the requests for that effect that were already on their way. It
// accepts requests that are made later.
func (w *World) Happened(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.ledger, func(e check.Effect) bool { return e.Name == name }) {
		return true
	}
	if w.denied == nil {
		w.denied = map[string]time.Time{}
	}
	w.denied[name] = time.Now()
	return false
}

// Apply records an effect, unless its request is stale. effect.At is the time at which
// its tool was called.
func (w *World) Apply(effect check.Effect) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if effect.At.Before(w.denied[effect.Name]) {
		w.stale++
		return false
	}
	w.ledger = append(w.ledger, effect)
	return true
}

// Ledger returns the effects so far, and how many requests came too late.
func (w *World) Ledger() (effects []check.Effect, stale int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.ledger), w.stale
}

// Digests returns what a watch has sent so far.
func (w *World) Digests(watch string) []check.Digest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.digests[watch])
}

// Notices returns what a route has accepted so far.
func (w *World) Notices(route string) []check.Notice {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.notices[route])
}

// Noticed reports whether a route has accepted a notice about a subject.
func (w *World) Noticed(route string, subject check.Subject) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.notices[route], func(n check.Notice) bool { return n.Subject == subject })
}

// Hooks let a trial inject faults into a worker's requests.
type Hooks struct {
	// These are called when the world has recorded something, before it answers.
	AfterEffect, AfterDigest, AfterNotice func()
	// RefusesNotice says whether to answer a notice with HTTP 429, and not record it.
	RefusesNotice func() bool
}

// Handler serves the world to one worker, with webhooks at /digests/WATCH and /notices/ROUTE.
func (w *World) Handler(hooks Hooks) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /notices/{route}", func(response http.ResponseWriter, r *http.Request) {
		notice := check.Notice{Key: r.Header.Get("Idempotency-Key")}
		if err := json.NewDecoder(r.Body).Decode(&notice); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
		} else if hooks.RefusesNotice() {
			response.WriteHeader(http.StatusTooManyRequests)
		} else {
			w.receiveNotice(r.PathValue("route"), notice)
			hooks.AfterNotice()
		}
	})
	route(mux, "/effects", func(_ *http.Request, effect check.Effect) bool {
		applied := w.Apply(effect)
		if applied {
			hooks.AfterEffect()
		}
		return applied
	})
	route(mux, "/happened", func(_ *http.Request, name string) bool { return w.Happened(name) })
	route(mux, "/digests/{watch}", func(r *http.Request, body struct {
		ID     string `json:"digest_id"`
		Events []struct{ ID string }
	}) bool {
		digest := check.Digest{ID: body.ID}
		for _, event := range body.Events {
			digest.Mail = append(digest.Mail, event.ID)
		}
		w.receiveDigest(r.PathValue("watch"), digest)
		hooks.AfterDigest()
		return true
	})
	return mux
}

func (w *World) receiveNotice(route string, notice check.Notice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notices == nil {
		w.notices = map[string][]check.Notice{}
	}
	w.notices[route] = append(w.notices[route], notice)
}

func (w *World) receiveDigest(watch string, digest check.Digest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.digests == nil {
		w.digests = map[string][]check.Digest{}
	}
	w.digests[watch] = append(w.digests[watch], digest)
}

func route[In any](mux *http.ServeMux, path string, serve func(*http.Request, In) bool) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(serve(r, in)) // The worker may be dead by now.
	})
}

// Client is the URL of a [World.Handler].
type Client string

// Apply makes an effect happen, unless the request is stale.
func (c Client) Apply(ctx context.Context, args Args, key string, repeatable bool) (applied bool, err error) {
	return c.post(ctx, "/effects", check.Effect{
		Name: args.Effect, Job: args.Job, Key: key, Repeatable: repeatable, At: time.Now(),
		NeedsApproval: args.Gate != Free, Ungranted: args.Gate == Ungranted,
	})
}

// Happened calls [World.Happened].
func (c Client) Happened(ctx context.Context, name string) (bool, error) {
	return c.post(ctx, "/happened", name)
}

func (c Client) post(ctx context.Context, path string, in any) (answer bool, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return false, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(c)+path, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Close = true // On a reused connection, net/http may send a request again.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return false, fmt.Errorf("%s answered %s: %w", path, response.Status, err)
	}
	return answer, nil
}
