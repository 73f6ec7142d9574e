// Package notify tells people when a run waits for them, pauses or finishes.
//
// # Outline
//
// The transaction that emits such an event also stores a notice for each route that wants it
// (record.go). So no crash can separate an event from its notice, and the run never waits for a
// destination. Each route then has a goroutine in every worker, which sends the notices that are due
// (send.go).
//
// A send goes through the effect journal, as a watch's digest does, so a notice is never repeated.
// One that certainly did not arrive is tried again later. One that may have arrived is sent again only
// if the destination drops duplicates or can look it up. Otherwise it is given up, with a line in the
// log: the inbox still has whatever it was about, so no person is asked.
package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// Notifier records and sends the notices of one worker.
type Notifier struct {
	Store  *store.Store
	Logger *zap.Logger
	// ConsoleURL is the address of the console, or empty.
	ConsoleURL string
	// Lease is how long after its last sign of life another worker's send is presumed dead.
	Lease time.Duration
	// Now is the clock of quiet hours and retries.
	Now func() time.Time

	routes []route
}

type route struct {
	watch.NoticeRoute
	// id is the same on every worker that has the route's destination.
	id string
	// place is like "webhook 1 of 2". It stays the same if only the destination's options change.
	place string
}

// SetRoutes validates the routes, and makes them the notifier's.
func (n *Notifier) SetRoutes(routes []watch.NoticeRoute) error {
	if link, err := url.Parse(n.ConsoleURL); n.ConsoleURL != "" && (err != nil || link.Host == "" || !strings.HasPrefix(link.Scheme, "http")) {
		return fmt.Errorf("the console's URL is %q: write it like https://belay.example.com/console", n.ConsoleURL)
	}
	// Several routes may have one destination, as with other quiet hours for other users.
	seen, ofType := map[string]int{}, map[string]int{}
	for i, r := range routes {
		if err := r.Validate(); err != nil {
			return fmt.Errorf("notify[%d]: %w", i, err)
		}
		options, err := json.Marshal(r.To)
		if err != nil {
			return fmt.Errorf("notify[%d]: %w", i, err)
		}
		destination := r.To.Type() + string(options)
		seen[destination]++
		ofType[r.To.Type()]++
		n.routes = append(n.routes, route{r, hash(destination, seen[destination]), fmt.Sprint(r.To.Type(), " ", ofType[r.To.Type()])})
	}
	for i, r := range n.routes {
		n.routes[i].place += fmt.Sprint(" of ", ofType[r.To.Type()])
	}
	return nil
}

// Routes returns the routes by IDs that are the same on every worker.
func (n *Notifier) Routes() map[string]watch.NoticeRoute {
	routes := map[string]watch.NoticeRoute{}
	for _, r := range n.routes {
		routes[r.id] = r.NoticeRoute
	}
	return routes
}

// adopt gives each route the waiting notices of the destination that it has replaced, as when
// somebody has corrected a URL.
func (n *Notifier) adopt(ctx context.Context) error {
	notices, err := n.Store.Notices(ctx)
	for _, notice := range notices {
		if slices.ContainsFunc(n.routes, func(r route) bool { return r.id == notice.Route }) {
			continue
		}
		s := send{Notifier: n, notice: notice}
		if at := slices.IndexFunc(n.routes, func(r route) bool { return r.place == notice.Place }); at >= 0 {
			err = errors.Join(err, s.change(ctx, func(notice *store.Notice) { notice.Route = n.routes[at].id }))
		} else {
			n.Logger.Warn("a notice is not sent, because its destination is no longer in the settings", zap.String("run", string(notice.Run)))
			err = errors.Join(err, s.drop(ctx))
		}
	}
	return err
}

// Check reports why a route's destination cannot work, as far as that shows without sending anything.
func Check(ctx context.Context, r watch.NoticeRoute) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return r.To.Check(ctx, watch.Env{Root: r.Root, Access: watch.Access{All: true}, Now: time.Now})
}

// hash returns 32 hexadecimal digits, as the ID of a digest has.
func hash(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}
