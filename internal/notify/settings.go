package notify

import (
	"strings"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/prototype"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/smtp"
	"github.com/belay/belay/watch/webhook"
)

var destinations = []watch.Destination{webhook.Destination{}, smtp.Destination{}, gmail.Destination{}, desktop{}}

// routeSettings holds the keys of an entry that are not its destination's.
type routeSettings struct {
	Events      []watch.NoticeEvent `json:"events"`
	Tenants     []string            `json:"tenants"`
	Users       []string            `json:"users"`
	RemindAfter yamlfile.Age        `json:"remind_after"`
	QuietHours  watch.QuietHours    `json:"quiet_hours"`
	TimeZone    string              `json:"time_zone"`
}

var routeKeys = []string{"events", "tenants", "users", "remind_after", "quiet_hours", "time_zone"}

// ReadRoutes reads the key "notify" of a settings file that is in the folder root.
func ReadRoutes(list yamlfile.Node, root string) (routes []watch.NoticeRoute, err error) {
	if list.Exists() && !list.IsList() {
		return nil, list.Errorf("expected a list of destinations: start each with a dash")
	}
	for _, entry := range list.Items() {
		route, err := readRoute(entry)
		if err != nil {
			return nil, err
		}
		route.Root = root
		routes = append(routes, route)
	}
	return routes, nil
}

func readRoute(entry yamlfile.Node) (route watch.NoticeRoute, err error) {
	if !entry.IsMap() {
		return route, entry.Errorf("expected a map with a type and its options")
	}
	if route.To, err = prototype.Decode(entry.Without(routeKeys...), destinations); err != nil {
		return route, err
	}
	var settings routeSettings
	if err := entry.Without(entry.Without(routeKeys...).Keys()...).Decode(&settings); err != nil {
		return route, err
	}
	if settings.Events != nil && len(settings.Events) == 0 {
		return route, entry.At("events").Errorf("is empty: list some, or leave it out for all")
	}
	for _, event := range settings.Events {
		route.Events = append(route.Events, watch.NoticeEvent(strings.ToLower(strings.TrimSpace(string(event)))))
	}
	route.Tenants, route.Users, route.RemindAfter = settings.Tenants, settings.Users, time.Duration(settings.RemindAfter)
	route.QuietHours, route.TimeZone = settings.QuietHours, settings.TimeZone
	if place, cause := fielderr.Split(route.Validate()); cause != nil {
		return route, entry.At(place...).Errorf("%w", cause)
	}
	return route, nil
}

// SecretFiles returns the files, as they are written, from which the destinations of a list read
// their secrets. The keys that name such files all end in "_file".
func SecretFiles(list yamlfile.Node) (paths []string) {
	for _, entry := range list.Items() {
		for _, key := range entry.Keys() {
			var path string
			if strings.HasSuffix(strings.ToLower(key), "_file") && entry.At(key).Decode(&path) == nil && path != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
