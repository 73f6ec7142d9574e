package launch

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// Attachment is a file that goes with a message.
type Attachment struct {
	Name, MediaType string
	Data            []byte
}

// ReadAttachments reads the files that --attach names.
func ReadAttachments(paths []string) (files []Attachment, err error) {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, exit.Usagef("--attach: %w", err)
		}
		data, err := io.ReadAll(io.LimitReader(file, harness.MaxArtifactBytes+1))
		_ = file.Close() // It was only read.
		if err != nil {
			return nil, exit.Usagef("--attach: %w", err)
		}
		if len(data) == 0 || len(data) > harness.MaxArtifactBytes {
			return nil, exit.Usagef("--attach: %s must hold between 1 byte and %d MiB", path, harness.MaxArtifactBytes>>20)
		}
		mediaType, _, _ := strings.Cut(http.DetectContentType(data), ";")
		files = append(files, Attachment{filepath.Base(path), mediaType, data})
	}
	return files, nil
}

// Upload stores files in a session, and returns the message parts that refer to them.
func Upload(ctx context.Context, client *belay.Client, session string, files []Attachment) (parts []model.Part, err error) {
	for _, file := range files {
		part, err := client.Upload(ctx, session, file.Name, file.MediaType, file.Data)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// Attach uploads files and adds them to a request. An upload belongs to a session, so
// Attach gives the request a session if it has none.
func Attach(ctx context.Context, client *belay.Client, r *belay.Request, files []Attachment) (err error) {
	if len(files) > 0 {
		r.Session = cmp.Or(r.Session, r.ID, runid.New())
		r.Attachments, err = Upload(ctx, client, r.Session, files)
	}
	return err
}
