// Package ability is a custom ability: a glossary that an agent adds to, and that
// its user's later runs are shown.
package ability

import (
	"context"

	"github.com/belay/belay/harness"
)

// Glossary gives the tool define, and the terms defined so far as context.
type Glossary struct{}

// Describe implements [harness.Ability].
func (Glossary) Describe() (harness.Description, error) {
	return harness.Description{ID: "glossary", Tools: []string{"define"}}, nil
}

type definition struct {
	Term    string `json:"term"`
	Meaning string `json:"meaning"`
}

// Bind implements [harness.Ability]. The documents are those of the run's user.
func (Glossary) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	define := func(ctx context.Context, in definition) (string, error) {
		return "Defined.", env.Documents.Put(ctx, "glossary", in.Term, in.Meaning)
	}
	load := func(ctx context.Context, _ string) ([]harness.Entry, error) { return entries(ctx, env.Documents) }
	return harness.Binding{
		Tools:     []harness.Tool{harness.NewTool("define", "Record a term.", harness.WorkspaceWrite, define, harness.Repeatable())},
		Sources:   []harness.Source{{ID: "glossary", Load: load}},
		Fragments: []harness.Fragment{{ID: "glossary", Text: "When the user explains a term, define it."}},
	}, nil
}

func entries(ctx context.Context, documents harness.Documents) ([]harness.Entry, error) {
	terms, err := documents.List(ctx, "glossary")
	if err != nil {
		return nil, err
	}
	var entries []harness.Entry
	for _, term := range terms {
		meaning, err := documents.Get(ctx, "glossary", term)
		if err != nil {
			return nil, err
		}
		entries = append(entries, harness.Entry{Origin: "glossary", Text: term + ": " + meaning})
	}
	return entries, nil
}
