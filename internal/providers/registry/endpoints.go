package registry

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/model/endpoint"
)

var (
	endpointName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Read decodes and checks the "providers" section of a settings file.
func Read(section yamlfile.Node) (map[string]endpoint.Config, error) {
	var endpoints map[string]endpoint.Config
	if err := section.Decode(&endpoints); err != nil {
		return nil, err
	}
	if _, err := With(endpoints); err != nil {
		path, cause := fielderr.Split(err)
		return nil, section.At(path...).Errorf("%w", cause)
	}
	return endpoints, nil
}

// With returns the built-in rows, changed by the user's endpoints and followed by
// the new ones. An error is a [fielderr.Error] whose path starts with the
// endpoint's name. It never quotes an address or a variable's name, because a key
// may have been pasted there.
func With(endpoints map[string]endpoint.Config) ([]Row, error) {
	rows := Builtin()
	seen := map[string]string{}
	for _, written := range slices.Sorted(maps.Keys(endpoints)) {
		row, err := newRow(fold(written), endpoints[written])
		if err != nil {
			return nil, fielderr.At(err, written)
		}
		if other, ok := seen[row.Name]; ok {
			return nil, fielderr.At(fmt.Errorf("this is the same name as %q, since letter case is ignored: rename one of them", other), written)
		}
		seen[row.Name] = written
		if i := slices.Index(Names(rows), row.Name); i >= 0 {
			rows[i] = row
		} else {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// newRow copies the built-in row that an endpoint is based on, and applies the
// endpoint's settings to the copy.
func newRow(name string, config endpoint.Config) (Row, error) {
	config.API, config.BaseURL = fold(config.API), strings.TrimSpace(config.BaseURL)
	if !endpointName.MatchString(name) {
		return Row{}, errors.New("a provider's name may hold only letters, digits, dots, dashes and underscores")
	}
	if name == string(Script) {
		return Row{}, errors.New("this name is taken by the provider of scripted replies: choose another")
	}
	bases := slices.DeleteFunc(Builtin(), func(row Row) bool { return row.API == Script })
	base := config.API
	if base == "" {
		base = name
	}
	i := slices.Index(Names(bases), base)
	switch {
	case i < 0 && config.API == "":
		return Row{}, errors.New("api is missing: set it to openai, responses, anthropic or ollama")
	case i < 0:
		return Row{}, fielderr.At(fmt.Errorf("unknown API %q: %s", base, suggest.For(base, Names(bases))), "api")
	case base != name && config.BaseURL == "":
		return Row{}, errors.New("base_url is missing: set it to the server's address")
	}
	if err := validate(config); err != nil {
		return Row{}, err
	}

	row := bases[i]
	if base != name {
		// The new server must not receive the built-in provider's key.
		row = Row{Name: name, Title: fmt.Sprintf("the endpoint %q", name), API: row.API, Dialect: row.Dialect, Catalogue: row.Catalogue, Local: row.Local}
		if base == "openai" {
			// Most compatible servers offer only Chat Completions.
			row.API = Chat
		}
	}
	row.Settings = config
	if config.BaseURL != "" {
		row.URLVariable = ""
	}
	if config.KeyFrom != "" || config.KeyCommand != nil {
		row.KeyVariable = config.KeyFrom
	}
	return row, nil
}

func validate(config endpoint.Config) error {
	if config.BaseURL != "" {
		address, err := url.Parse(config.BaseURL)
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return fielderr.At(errors.New("this is not an http:// or https:// address: write it like https://llm.example.com/v1"), "base_url")
		}
	}
	notAVariable := errors.New("this must be the name of an environment variable, such as WORK_KEY, with no $ and not the value itself")
	switch {
	case config.KeyFrom != "" && config.KeyCommand != nil:
		return errors.New("key_from and key_command are both set: keep one of them")
	case config.KeyFrom != "" && !variableName.MatchString(config.KeyFrom):
		return fielderr.At(notAVariable, "key_from")
	case config.KeyCommand != nil && (len(config.KeyCommand) == 0 || config.KeyCommand[0] == ""):
		return fielderr.At(errors.New("the command is empty: name a program that prints the key"), "key_command")
	}
	for _, header := range slices.Sorted(maps.Keys(config.HeadersFrom)) {
		if !httpguts.ValidHeaderFieldName(header) {
			return fielderr.At(errors.New("this is not the name of an HTTP header"), "headers_from", header)
		}
		if !variableName.MatchString(config.HeadersFrom[header]) {
			return fielderr.At(notAVariable, "headers_from", header)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Models)) {
		if err := validateModel(config.Models[name]); err != nil {
			return fielderr.At(err, "models", name)
		}
	}
	return nil
}

func validateModel(m endpoint.Model) error {
	if m.ContextWindow < 0 || m.MaxOutputTokens < 0 {
		return errors.New("context_window and max_output_tokens cannot be negative")
	}
	p := m.Price
	if p != nil && (p.Input < 0 || p.Output < 0 || p.CacheRead != nil && *p.CacheRead < 0 || p.CacheWrite != nil && *p.CacheWrite < 0) {
		return fielderr.At(errors.New("a price cannot be negative"), "price")
	}
	return nil
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
