package belayhttp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/belayhttp"
	"github.com/belay/belay/budgets"
)

func ExampleNewHandler() {
	home, err := os.MkdirTemp("", "belay")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	client, err := belay.Connect(context.Background(), belay.Config{Home: filepath.Join(home, "state")})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	api, err := belayhttp.NewHandler(client, belayhttp.Options{
		// A real program would ask its identity provider.
		Authenticate: func(_ context.Context, token string) (tenant, user string, err error) {
			if token != "example" {
				return "", "", errors.New("unknown token")
			}
			return "acme", "ada", nil
		},
		Harnesses: []string{"research"},
		Template:  belay.Request{Ceiling: budgets.Limits{ModelCalls: new(20)}},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", api))

	request, response := httptest.NewRequest(http.MethodGet, "/agents/v1/runs", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer example")
	mux.ServeHTTP(response, request)
	fmt.Print(response.Code, " ", response.Body)
	// Output: 200 {"runs":[]}
}
