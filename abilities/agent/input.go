package agent

import (
	"cmp"
	"context"

	"github.com/belay/belay/harness"
)

// RequestInput provides the request_input tool, with which the agent asks its user a
// question. The run does not occupy a worker while it waits for the reply.
type RequestInput struct {
	// ID defaults to "request_input".
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (r RequestInput) Describe() (harness.Description, error) {
	return harness.Description{ID: cmp.Or(r.ID, "request_input"), Tools: []string{"request_input"}}, nil
}

type questionArgs struct {
	Question string   `json:"question" jsonschema:"One question that makes sense without the conversation."`
	Choices  []string `json:"choices,omitempty" jsonschema:"The only replies to accept. Leave out for free text."`
}

// Bind implements [harness.Ability].
func (RequestInput) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	const description = "Ask the user and wait for the reply. Use it only for what you need and cannot find out yourself."
	return harness.Binding{Tools: []harness.Tool{harness.NewTool("request_input", description, harness.ReadOnly, ask)}}, nil
}

func ask(_ context.Context, in questionArgs) (harness.Output, error) {
	question := harness.Question{Text: in.Question, Choices: in.Choices}
	if err := question.Validate(); err != nil {
		return harness.Output{}, &harness.Failure{Kind: "invalid_arguments", Message: err.Error(), Recovery: "Ask one short question."}
	}
	return harness.Output{Question: &question}, nil
}
