package offer

import "github.com/belay/belay/model"

// Attachment refers to a file that the caller has uploaded to the run's session.
type Attachment struct {
	Type      model.PartType `json:"type"`
	Name      string         `json:"name"`
	MediaType string         `json:"media_type"`
	Artifact  string         `json:"artifact"`
}

// Parts returns attachments as the parts of a message.
func Parts(attachments []Attachment) (parts []model.Part) {
	for _, a := range attachments {
		parts = append(parts, model.Part{Type: a.Type, Name: a.Name, MediaType: a.MediaType, Artifact: a.Artifact})
	}
	return parts
}
