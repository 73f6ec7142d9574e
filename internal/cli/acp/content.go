package acp

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay/internal/cli/launch"
)

// message is the content of a prompt.
type message struct {
	text  string
	files []launch.Attachment
}

// readMessage reads the blocks of a prompt. The text names each resource where the user put it, and
// a resource that the editor has embedded is attached as well.
func readMessage(blocks []protocol.ContentBlock) (m message, err error) {
	var text strings.Builder
	attach := func(name, mediaType, encoded string) error {
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return fmt.Errorf("the data of %s is not base64: %w", name, err)
		}
		m.files = append(m.files, launch.Attachment{Name: name, MediaType: mediaType, Data: data})
		return nil
	}
	for _, block := range blocks {
		switch {
		case block.Text != nil:
			text.WriteString(block.Text.Text)
		case block.Image != nil:
			err = attach(fmt.Sprintf("image %d", len(m.files)+1), block.Image.MimeType, block.Image.Data)
		case block.ResourceLink != nil:
			text.WriteString(mention(block.ResourceLink.Uri))
		case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
			resource := block.Resource.Resource.TextResourceContents
			text.WriteString(mention(resource.Uri))
			if resource.Text != "" {
				m.files = append(m.files, launch.Attachment{Name: path.Base(resource.Uri), MediaType: "text/plain", Data: []byte(resource.Text)})
			}
		case block.Resource != nil && block.Resource.Resource.BlobResourceContents != nil:
			resource := block.Resource.Resource.BlobResourceContents
			text.WriteString(mention(resource.Uri))
			err = attach(path.Base(resource.Uri), *cmp.Or(resource.MimeType, new("application/octet-stream")), resource.Blob)
		default:
			err = errors.New("a prompt can hold only text, images and resources")
		}
		if err != nil {
			return m, err
		}
	}
	if m.text = text.String(); strings.TrimSpace(m.text) == "" {
		m.text = ""
	}
	return m, nil
}

// mention returns the words for a resource. A file is named by its path, which the agent's tools take.
func mention(uri string) string {
	if parsed, err := url.Parse(uri); err == nil && parsed.Scheme == "file" {
		uri = strings.TrimSuffix(parsed.Path+"#"+parsed.Fragment, "#")
	}
	return " @" + uri + " "
}
