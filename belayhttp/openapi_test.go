package belayhttp

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/trace"
)

type reference struct {
	Ref string `json:"$ref"`
}

type message struct {
	reference
	Content map[string]struct{ Schema reference }
}

type operation struct {
	RequestBody message
	Responses   map[string]message
}

type document struct {
	Paths      map[string]struct{ Get, Post *operation }
	Components struct {
		Responses map[string]message
		Schemas   map[string]*jsonschema.Schema
	}
}

// spec has its schemas' references in the form that JSON Schema gives them.
var spec = sync.OnceValues(func() (d document, err error) {
	data, err := openAPI()
	if err == nil {
		err = json.Unmarshal([]byte(strings.ReplaceAll(string(data), "#/components/schemas/", "#/$defs/")), &d)
	}
	return d, err
})

func theDocument(t *testing.T) document {
	d, err := spec()
	require.NoError(t, err)
	return d
}

func (d document) operations() map[string]*operation {
	all := map[string]*operation{}
	for path, item := range d.Paths {
		all["GET "+path], all["POST "+path] = item.Get, item.Post
	}
	maps.DeleteFunc(all, func(_ string, op *operation) bool { return op == nil })
	return all
}

func (d document) schema(ref string) *jsonschema.Schema {
	return d.Components.Schemas[ref[strings.LastIndex(ref, "/")+1:]]
}

var resolved sync.Map

func checkSchema(t *testing.T, ref string, data []byte) {
	t.Helper()
	ref = strings.Replace(ref, "#/components/schemas/", "#/$defs/", 1)
	schema, ok := resolved.Load(ref)
	if !ok {
		var err error
		schema, err = (&jsonschema.Schema{Ref: ref, Defs: theDocument(t).Components.Schemas}).Resolve(nil)
		require.NoError(t, err)
		resolved.Store(ref, schema)
	}
	require.NoError(t, schema.(*jsonschema.Resolved).Validate(decoded[any](t, data)), "%s", data)
}

// checkExchange requires that the document describes a response and, if that is a
// success, the body that led to it.
func checkExchange(t *testing.T, r *http.Request, body string, a answer) {
	t.Helper()
	d, mux := theDocument(t), http.NewServeMux()
	for pattern := range d.operations() {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	_, pattern := mux.Handler(r)
	op, response := d.operations()[pattern], d.Components.Responses["Error"]
	if a.status < 400 {
		require.Contains(t, op.Responses, strconv.Itoa(a.status), pattern)
		if response = op.Responses[strconv.Itoa(a.status)]; response.Ref != "" {
			response = d.Components.Responses[strings.TrimPrefix(response.Ref, "#/components/responses/")]
		}
		if _, isJSON := op.RequestBody.Content["application/json"]; body != "" && (isJSON || op.RequestBody.Content == nil) {
			checkSchema(t, op.RequestBody.Content["application/json"].Schema.Ref, []byte(body))
		}
	} else {
		codes := d.schema("Error").Properties["error"].Properties["code"].Description
		require.Regexp(t, strconv.Itoa(a.status)+`: [a-z_, ]*\b`+decoded[errorBody](t, a.body).Error.Code+`\b`, codes)
	}
	if response.Content == nil {
		require.Empty(t, a.body)
		return
	}
	require.Contains(t, response.Content, a.header.Get("Content-Type"))
	if ref := response.Content[a.header.Get("Content-Type")].Schema.Ref; ref != "" {
		checkSchema(t, ref, a.body)
	}
}

func TestTheDocumentHasExactlyTheRoutes(t *testing.T) {
	s := newSite(t, nil)
	var served []string
	for _, r := range routes {
		served = append(served, r.method+" "+r.path)
	}
	described := decoded[document](t, s.must("GET /v1/openapi.json", "").body).operations()
	assert.ElementsMatch(t, served, slices.Collect(maps.Keys(described)))
	assert.Equal(t, "404 not_found", s.refusal(ada, "GET /v2/runs", ""))
	assert.Equal(t, "405 method_not_allowed", s.refusal(ada, "DELETE /v1/runs", ""))
}

func TestTheDocumentHasExactlyTheFields(t *testing.T) {
	d := theDocument(t)
	for name, value := range map[string]any{
		"Start": offer.Start{}, "Approve": approveBody{}, "Deny": denyBody{}, "Message": messageBody{}, "Reply": replyBody{},
		"Resolve": resolveBody{}, "Page": page{}, "Run": belay.Info{}, "Event": harness.Event{}, "Gap": gap{}, "Error": errorBody{},
		"Fork": forkBody{}, "Continue": offer.Next{}, "Attachment": offer.Attachment{}, "Pushed": belay.Pushed{}, "Undo": undoBody{}, "Redo": redoBody{}, "Diff": diffBody{},
		"Reverted": belay.Reverted{}, "Step": trace.Step{}, "GraphStatus": graphBody{}, "Decisions": decisionsBody{}, "Inbox": inboxPage{},
		"SessionPage": sessionPage{}, "Watches": watchesBody{}, "ResolveSend": resolveSendBody{},
	} {
		assert.ElementsMatch(t, fieldsOf(reflect.TypeOf(value), ""), d.fields(d.schema(name), ""), name)
	}
}

// recursive is the field in which a step has more steps.
const recursive = "steps"

func fieldsOf(t reflect.Type, prefix string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == recursive {
			paths = append(paths, prefix+name)
		} else if name != "" {
			paths = append(append(paths, prefix+name), fieldsOf(field.Type, prefix+name+".")...)
		}
	}
	return paths
}

func (d document) fields(s *jsonschema.Schema, prefix string) (paths []string) {
	if s == nil {
		return nil
	}
	for _, part := range append([]*jsonschema.Schema{s.Items, d.schema(s.Ref)}, s.AllOf...) {
		paths = append(paths, d.fields(part, prefix)...)
	}
	for name, property := range s.Properties {
		if name == recursive {
			property = nil
		}
		paths = append(append(paths, prefix+name), d.fields(property, prefix+name+".")...)
	}
	return paths
}
