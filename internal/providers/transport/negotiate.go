package transport

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/model"
)

// maxRefusals bounds what a long-lived worker remembers. When there are more, it
// forgets them all and learns them again.
const maxRefusals = 1024

// A Feature is a part of a request that the adapter can leave out or replace if
// the server refuses it.
type Feature struct {
	Name string
	// Phrases identify a refusal of the feature: the server's error contains one
	// of them. They are in lower case.
	Phrases []string
	// Status, if set, is an HTTP status that refuses the feature whatever the
	// error says.
	Status int
}

// These features are common to several APIs.
var (
	temperature = Feature{Name: "temperature", Phrases: []string{"temperature"}}
	effort      = Feature{Name: "effort", Phrases: []string{
		"effort", "thinking level", "thinking_level", "thinking budget", "does not support thinking", "reasoning is mandatory",
	}}
	fullToolSchemas = Feature{Name: "full tool schemas", Phrases: []string{
		"function_declarations", "invalid schema for function", "function.parameters", "input_schema", "schema conversion failed",
	}}
	longOutput = Feature{Name: "long output", Phrases: []string{
		"tokens is too large", "tokens' is too large", "range of max_tokens", "tokens must be less than", "tokens` must be less than",
		"maximum allowed number of output tokens", "maxoutputtokens value", "maximum tokens you requested",
	}}
	// StructuredOutput is the provider's enforcement of an output schema.
	StructuredOutput = Feature{Name: "structured output", Phrases: []string{
		"response_format", "response format", "response_schema", "json_schema", "text.format", "output_config.format",
		"output format", "structured output", "grammar", "schema is too complex",
	}}
)

// featureKey identifies a feature with one value, on one model.
type featureKey [sha256.Size]byte

// Refusals remembers the features that a server has refused. The zero value is
// ready to use, and it is safe for concurrent use.
type Refusals struct {
	mu   sync.Mutex
	keys map[featureKey]bool
}

func (r *Refusals) has(key featureKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys[key]
}

func (r *Refusals) add(refused []usedFeature) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil || len(r.keys) > maxRefusals {
		r.keys = map[featureKey]bool{}
	}
	for _, feature := range refused {
		r.keys[feature.key] = true
	}
}

// Features decides which features go into one attempt at a request.
type Features struct {
	req        model.Request
	remembered *Refusals
	// refused holds the features that earlier attempts at this request lost.
	refused  []usedFeature
	used     []usedFeature
	warnings []string
}

type usedFeature struct {
	Feature
	key featureKey
	// refusal is the server's error, if it refused the feature.
	refusal *Failure
}

func (u usedFeature) refusedBy(failure *Failure) bool {
	return u.Status != 0 && u.Status == failure.Status || containsAny(failure.text(), u.Phrases...)
}

// Negotiate is like [Endpoint.Call], for a request that has optional features.
// No table can say what every server and every future model accepts, so it
// learns that from the server:
//
//  1. attempt builds and sends a request. It asks [Features.Use] before it
//     includes each optional feature.
//  2. If the server refuses the request and names a feature that was used,
//     attempt runs again, and Use denies that feature. A refused request is not
//     billed and has streamed nothing. Each attempt loses a feature, so the loop
//     ends.
//  3. The refusals are remembered only once an attempt succeeds, so that an error
//     which happens to mention a feature does not turn it off.
//
// It returns warnings about the user's settings that had to be left out, but only
// for the first request of a turn, so that they are not repeated in every round.
func (e Endpoint) Negotiate(ctx context.Context, req model.Request, remembered *Refusals, attempt func(context.Context, *Features) error) (warnings []string, err error) {
	features := &Features{req: req, remembered: remembered}
	err = e.Call(ctx, req.Model, func(ctx context.Context) error {
		for {
			features.used, features.warnings = nil, nil
			err := attempt(ctx, features)
			if err == nil {
				remembered.add(features.refused)
				return nil
			}
			if w := WatchdogOf(ctx); w.mayBeBilled(cmp.Or(context.Cause(ctx), err)) {
				w.meter.Accept()
			}
			failure, ok := errors.AsType[*Failure](err)
			if !ok {
				return err
			}
			if !features.dropRefused(failure) {
				failure.sentMedia = hasMedia(req)
				return features.cause(failure)
			}
		}
	})
	if continuesTurn(req) {
		return nil, err
	}
	return features.warnings, err
}

// continuesTurn reports whether a request brings the results of tool calls.
func continuesTurn(req model.Request) bool {
	for _, m := range slices.Backward(req.Messages) {
		if m.Role != model.User {
			return m.Role == model.Tool
		}
	}
	return false
}

// dropRefused drops the first used feature that the failure names, and reports
// whether there was one.
func (f *Features) dropRefused(failure *Failure) bool {
	// llama.cpp reports a request that it cannot handle with status 500.
	statuses := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusInternalServerError}
	if !failure.beforeStream || !slices.Contains(statuses, failure.Status) {
		return false
	}
	if containsAny(failure.text(), mistakePhrases...) || containsAny(failure.text(), overflowPhrases...) {
		return false
	}
	for _, used := range f.used {
		if used.refusedBy(failure) {
			used.refusal = failure
			f.refused = append(f.refused, used)
			return true
		}
	}
	return false
}

// cause returns the failure to report when no attempt has succeeded. If the last
// failure is about a feature that was already replaced, the replacement did not
// help, and the server's first objection is the one that the user needs.
func (f *Features) cause(last *Failure) *Failure {
	for _, refused := range f.refused {
		if refused.refusedBy(last) {
			return refused.refusal
		}
	}
	return last
}

func hasMedia(req model.Request) bool {
	return slices.ContainsFunc(req.Messages, func(m model.Message) bool {
		return slices.ContainsFunc(m.Parts, func(part model.Part) bool { return part.Type != model.TextPart })
	})
}

// Use reports whether the request may include a feature, and notes that it does.
// A refusal applies only to the same values, so one schema that a server refuses
// does not turn off structured output for every other schema.
func (f *Features) Use(feature Feature, values ...string) bool {
	key := featureKey(sha256.Sum256([]byte(f.req.Model + "\x00" + feature.Name + "\x00" + strings.Join(values, "\x00"))))
	refusedNow := slices.ContainsFunc(f.refused, func(refused usedFeature) bool { return refused.key == key })
	if refusedNow || f.remembered.has(key) {
		return false
	}
	f.used = append(f.used, usedFeature{Feature: feature, key: key})
	return true
}

// Temperature returns the temperature to send, if any. accepted is false for a
// model that is already known to refuse one.
func (f *Features) Temperature(accepted bool) *float64 {
	wanted := f.req.Temperature
	// Some models accept a temperature only while they are not reasoning.
	if wanted == nil || accepted && f.Use(temperature, fmt.Sprint(*wanted), f.req.Effort) {
		return wanted
	}
	f.warnings = append(f.warnings, fmt.Sprintf("model %q does not accept the temperature %v, so it runs with its default", f.req.Model, *wanted))
	return nil
}

// commonerEffort leads from the levels that few models have towards "low" and
// "high", which nearly all have.
var commonerEffort = map[string]string{"none": "minimal", "minimal": "low", "max": "xhigh", "xhigh": "high"}

// Effort returns the level of effort to send. If the server has refused the
// given level, that is a commoner level, or the empty string.
func (f *Features) Effort(level string) string {
	if level == "" {
		return ""
	}
	for ; level != ""; level = commonerEffort[level] {
		if f.Use(effort, level) {
			return level
		}
	}
	f.warnings = append(f.warnings, fmt.Sprintf("model %q does not accept the effort %q, so it runs with its default", f.req.Model, f.req.Effort))
	return ""
}

// commonOutputLimits are the limits on output that models have, from high to low.
var commonOutputLimits = []int{65_536, 32_768, 16_384, 8192, 4096}

// OutputLimit returns the limit on output tokens to send. If the server has refused
// the request's limit as too high, that is the next common limit below it.
func (f *Features) OutputLimit() int {
	limit := f.req.MaxOutputTokens
	for _, lower := range commonOutputLimits {
		if limit > lower && f.Use(longOutput, fmt.Sprint("more than ", lower)) {
			break
		}
		limit = min(limit, lower)
	}
	return limit
}

// Tools returns tools with the schemas to send. The schemas are simplified if
// simplify is set or if the server has refused them as they are.
func (f *Features) Tools(tools []model.ToolSpec, simplify bool) []model.ToolSpec {
	var schemas []string
	for _, tool := range tools {
		schemas = append(schemas, string(tool.Schema))
	}
	simplify = simplify || len(tools) > 0 && !f.Use(fullToolSchemas, schemas...)
	tools = slices.Clone(tools)
	for i, tool := range tools {
		if simplify {
			tool.Schema = SimpleSchema(tool.Schema)
		}
		tools[i].Schema = objectSchema(tool.Schema)
	}
	return tools
}
