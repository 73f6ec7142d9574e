package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay/local"
)

func ExampleStart() {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "belay")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)

	host, err := local.Start(ctx, local.Options{Home: home})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	temporal, err := client.DialContext(ctx, host.ClientOptions())
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()
	_, err = temporal.CheckHealth(ctx, &client.CheckHealthRequest{})
	fmt.Println("healthy:", err == nil)
	// Output: healthy: true
}
