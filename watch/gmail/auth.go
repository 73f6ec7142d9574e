package gmail

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	api "google.golang.org/api/gmail/v1"

	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/oauthtoken"
)

// AuthOptions configure [Authorize].
type AuthOptions struct {
	// ClientFile names the JSON file that Google Cloud provides for an OAuth client of
	// the type "Desktop app".
	ClientFile string
	// TokenFile is where the token is written. Only the current user can read the
	// file.
	TokenFile string
	// Send also requests the gmail.compose scope, which a [Destination] needs.
	// Otherwise the only scope is gmail.readonly.
	Send bool
	// Port is the loopback port that Google redirects the browser to. The default is
	// any free port.
	Port int
	// Visit is called with the URL of Google's consent page, and must show it to the
	// user or open it. It is required.
	Visit func(url string)
}

// Authorize gets a token and writes it to the token file, using the OAuth flow for
// installed applications with PKCE. It returns the address of the mailbox that the
// user chose.
func Authorize(ctx context.Context, options AuthOptions) (mailbox string, err error) {
	if options.Visit == nil {
		return "", errors.New("AuthOptions.Visit is not set, so the user would never see the consent page")
	}
	config, err := readClient(options.ClientFile)
	if err != nil {
		return "", err
	}
	if _, err := readClient(options.TokenFile); err == nil {
		return "", fmt.Errorf("%s holds an OAuth client, which the token would replace: name another token file", options.TokenFile)
	}
	// Create the file first, so that the user does not go through the consent page
	// only to find that the token cannot be saved.
	file, err := os.CreateTemp(filepath.Dir(options.TokenFile), ".token-*")
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", options.TokenFile, err)
	}
	defer os.Remove(file.Name())
	defer file.Close()

	config.Scopes = []string{api.GmailReadonlyScope}
	if options.Send {
		config.Scopes = append(config.Scopes, api.GmailComposeScope)
	}
	granted, err := consent(ctx, config, options)
	if err != nil {
		return "", err
	}
	scope, _ := granted.Extra("scope").(string)
	for _, wanted := range config.Scopes {
		if scope != "" && !slices.Contains(strings.Fields(scope), wanted) {
			return "", fmt.Errorf("%s was not granted: try again, and tick every box on the consent page", wanted)
		}
	}
	if granted.RefreshToken == "" {
		return "", errors.New("no refresh token was granted: remove the app at https://myaccount.google.com/permissions and try again")
	}
	service, err := newService(ctx, granted)
	if err != nil {
		return "", err
	}
	profile, err := service.Users.GetProfile(me).Context(ctx).Do()
	if err != nil {
		return "", fmt.Errorf("the token cannot read the mailbox; is the Gmail API enabled in the client's project? %w", err)
	}
	saved := oauthtoken.File{Token: *granted, ClientID: config.ClientID, ClientSecret: config.ClientSecret, TokenURL: config.Endpoint.TokenURL, Scope: scope}
	if err := errors.Join(json.NewEncoder(file).Encode(saved), file.Sync()); err != nil {
		return "", err
	}
	return profile.EmailAddress, os.Rename(file.Name(), options.TokenFile)
}

func readClient(path string) (*oauth2.Config, error) {
	text, err := watch.Env{Access: watch.Access{All: true}}.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Installed struct {
			ID       string `json:"client_id"`
			Secret   string `json:"client_secret"`
			AuthURL  string `json:"auth_uri"`
			TokenURL string `json:"token_uri"`
		} `json:"installed"`
	}
	if json.Unmarshal([]byte(text), &file) != nil || file.Installed.ID == "" || file.Installed.AuthURL == "" {
		return nil, fmt.Errorf(`%s is not an OAuth client of the type "Desktop app": create one in Google Cloud's console and download its JSON`, path)
	}
	client := file.Installed
	return &oauth2.Config{ClientID: client.ID, ClientSecret: client.Secret,
		Endpoint: oauth2.Endpoint{AuthURL: client.AuthURL, TokenURL: cmp.Or(client.TokenURL, oauthtoken.GoogleURL), AuthStyle: oauth2.AuthStyleInParams}}, nil
}

// consent sends the user to Google's consent page, waits for the redirect, and
// exchanges its authorization code for a token.
func consent(ctx context.Context, config *oauth2.Config, options AuthOptions) (*oauth2.Token, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", options.Port))
	if err != nil {
		return nil, err
	}
	config.RedirectURL = "http://" + listener.Addr().String()
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	page := config.AuthCodeURL(state, oauth2.AccessTypeOffline, oauth2.ApprovalForce, oauth2.S256ChallengeOption(verifier))
	answer, err := httpserver.AwaitRedirect(ctx, listener, state, func() { options.Visit(page) })
	if err != nil {
		return nil, err
	}
	if answer.Has("error") {
		return nil, fmt.Errorf("access was not granted: %.80q", answer.Get("error"))
	}
	return config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier))
}
