// Package ability shows how to write a custom ability. This one is a glossary: the
// agent adds terms to it, and sees them again in the same user's later runs.
package ability

import (
	"context"

	"github.com/belay/belay/harness"
)

// Glossary provides the define tool, and shows the model the terms defined so far.
type Glossary struct{}

// Describe implements [harness.Ability].
func (Glossary) Describe() (harness.Description, error) {
	return harness.Description{ID: "glossary", Tools: []string{"define"}}, nil
}

type definition struct {
	Term    string `json:"term"`
	Meaning string `json:"meaning"`
}

// Bind implements [harness.Ability]. env.Documents stores text for the run's user, so
// each user has a separate glossary.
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
