package wire

import "github.com/belay/belay/model"

// Text refers to text in the store. If Ref is empty, Preview is the whole text.
type Text struct {
	Ref     string `json:"ref,omitempty"`
	Preview string `json:"preview,omitempty"`
}

// MaxPreviewBytes limits how much of a stored text appears in history.
const MaxPreviewBytes = 256

// Answer is the reply with which a driver proposes to end the turn.
type Answer struct {
	Text Text `json:"text"`
}

// FinishingReply is the model's report on a run that is out of budget. Ending is how
// the run ends unless that report is accepted as its answer.
type FinishingReply struct {
	Ending Outcome `json:"ending"`
	Text   Text    `json:"text"`
}

// EndTurnResult says whether the run goes on after an [Answer].
type EndTurnResult struct {
	// More is true if the conversation holds something new for the model.
	More bool `json:"more,omitempty"`
}

// AppendInput is a message that a driver adds to the conversation.
type AppendInput struct {
	Role model.Role `json:"role"`
	Text []Text     `json:"text"`
}

// HistoryMessage is a message of the conversation.
type HistoryMessage struct {
	Role model.Role `json:"role"`
	Text Text       `json:"text"`
}

// Question is a driver's question to the user.
type Question struct {
	Text    []Text   `json:"text"`
	Choices []string `json:"choices,omitempty"`
}

// Asked is the user's reply to a [Question].
type Asked struct {
	Text Text `json:"text"`
	// Choice is the index of the reply among the question's choices, or -1.
	Choice int `json:"choice"`
}
