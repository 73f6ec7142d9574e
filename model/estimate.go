package model

const (
	// Code and JSON take more tokens than prose, so this ratio overestimates prose.
	bytesPerToken    = 3
	tokensPerMessage = 4
	tokensPerImage   = 1600
	// A PDF is billed by the page, and most of its bytes are fonts and pictures, so
	// it takes far fewer tokens than text of the same size.
	pdfBytesPerToken = 100
)

// EstimateTokens guesses the input tokens of a request from its size, with no
// tokenizer. It counts instructions, tool schemas, messages and continuations.
func EstimateTokens(req Request) int {
	size, tokens := len(req.Instructions), 0
	for _, tool := range req.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	for _, m := range req.Messages {
		tokens += tokensPerMessage
		size += len(m.Continuation)
		for _, call := range m.Calls {
			size += len(call.Name) + len(call.Arguments)
		}
		for _, part := range m.Parts {
			if part.Type == ImagePart {
				tokens += tokensPerImage
			} else if part.MediaType == "application/pdf" {
				tokens += tokensPerImage + len(part.Data)/pdfBytesPerToken
			} else {
				size += len(part.Text) + len(part.Data)
			}
		}
	}
	return tokens + (size+bytesPerToken-1)/bytesPerToken
}
