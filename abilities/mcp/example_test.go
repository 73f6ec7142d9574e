package mcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
)

// A program that already holds its users' tokens supplies them with a function.
func ExampleServer_credential() {
	tokenOf := func(_ context.Context, tenant, user string) (string, error) {
		return "", fmt.Errorf("%s of %s has not connected an account", user, tenant)
	}
	orders := mcp.Tools{ID: "orders", Server: mcp.Server{
		URL: "https://orders.example.com/mcp",
		Credential: func(ctx context.Context, who harness.Identity) (string, error) {
			return tokenOf(ctx, who.Tenant, who.User)
		},
	}}
	description, err := orders.Describe()
	fmt.Println(description.Requirements, err)
	// Output: [mcp:orders] <nil>
}

func ExampleAccount_Login() {
	ctx := context.Background()
	server := mcp.Server{URL: "https://orders.example.com/mcp"}
	account := mcp.Account{StateDir: "/var/lib/belay", Tenant: "acme", User: "ada"}
	err := account.Login(ctx, "orders", server, func(url string) { fmt.Println("Open", url) })
	if err != nil {
		log.Fatal(err)
	}
}
