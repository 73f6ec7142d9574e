package wire

import "github.com/belay/belay/model"

// ModelCall asks a model for a reply. A control call has its own instructions and
// prompt. Every other call continues the conversation.
type ModelCall struct {
	Purpose      model.Purpose `json:"purpose,omitempty"`
	Role         string        `json:"role,omitempty"`
	Instructions string        `json:"instructions,omitempty"`
	Prompt       []Text        `json:"prompt,omitempty"`
	// Speakers, if set, makes each text of Prompt a message of its own, with this role.
	Speakers []model.Role `json:"speakers,omitempty"`
	// Finishing lets a control call spend the budget's finishing reserve.
	Finishing bool `json:"finishing,omitempty"`
}

// Reply is what a model answered.
type Reply struct {
	Text  Text   `json:"text,omitzero"`
	Calls []Call `json:"calls,omitempty"`
	// Truncated marks a control reply that was cut off.
	Truncated bool `json:"truncated,omitempty"`
	// Again means that the reply could not be used, and that the workflow should call
	// the model again. The conversation is ready for that call.
	Again bool `json:"again,omitempty"`
	// Ending is set if the reply ends the run.
	Ending *Outcome `json:"ending,omitempty"`
}

// Call is a tool call that a model asked for.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Subject is a few words from the arguments, such as the path.
	Subject  string `json:"subject,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// ToolCall asks for a tool to be run. For a call that the model made, only ID is set.
// For a call that the driver makes, Tool and Arguments are set.
type ToolCall struct {
	ID        string `json:"id,omitempty"`
	Tool      string `json:"tool,omitempty"`
	Arguments Text   `json:"arguments,omitzero"`
}

// ToolResult is the result of a tool call.
type ToolResult struct {
	// Failure is the kind of the failure, or empty.
	Failure string `json:"failure,omitempty"`
	Text    Text   `json:"text,omitzero"`
	// Fingerprint is equal for two calls that have the same tool, arguments and
	// result.
	Fingerprint string `json:"fingerprint"`
	// Ending is set if the call ends the run.
	Ending *Outcome `json:"ending,omitempty"`
}
