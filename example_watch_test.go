package belay_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/webhook"
)

func ExampleClient_AddWatch() {
	ctx := context.Background()

	w, err := client.AddWatch(ctx, watch.Definition{
		ID:     "inbox",
		Source: gmail.Source{Mailbox: "me@example.com", TokenFile: "token.json"},
		Notify: webhook.Destination{URLFile: "slack-url.txt"},
		Rules:  watch.Rules{TimeZone: "Europe/Berlin", QuietHours: watch.QuietHours{Start: "22:00", End: "07:00"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("watching", w.ID())
	// Output: watching inbox
}
