package belayhttp

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/text/clip"
)

func start(c *call) error {
	var body offer.Start
	if err := c.decode(&body); err != nil {
		return err
	}
	offered, err := c.options.offer()
	if err != nil {
		return err
	}
	req, err := offered.Request(c.caller, body)
	if err != nil {
		return err
	}
	run, err := c.runs.Start(c.ctx, req)
	if err != nil {
		return err
	}
	return show(c, run)
}

type forkBody struct {
	offer.Next
	At int64 `json:"at"`
}

func fork(c *call, from *belay.Run) error {
	var body forkBody
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.startAfter(from, body.Next, func(req belay.Request) (*belay.Run, error) { return from.Fork(c.ctx, body.At, req) })
}

func continueRun(c *call, from *belay.Run) error {
	var body offer.Next
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.startAfter(from, body, func(req belay.Request) (*belay.Run, error) { return from.Continue(c.ctx, req) })
}

func (c *call) startAfter(from *belay.Run, next offer.Next, start func(belay.Request) (*belay.Run, error)) error {
	offered, err := c.options.offer()
	if err != nil {
		return err
	}
	req, err := offered.RequestAfter(c.ctx, from, next)
	if err != nil {
		return err
	}
	run, err := start(req)
	if err != nil {
		return err
	}
	return show(c, run)
}

const maxFileNameBytes = 255

// upload stores the body as a file of one of the caller's sessions.
func upload(c *call) error {
	mediaType, _, err := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if err != nil {
		return badRequest("the header Content-Type must give the file's media type")
	}
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, harness.MaxArtifactBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the file is over %d bytes", harness.MaxArtifactBytes)
	} else if err != nil {
		return badRequest("the body could not be read: %v", err)
	}
	name := clip.Line(cmp.Or(c.r.URL.Query().Get("name"), "upload"), maxFileNameBytes)
	part, err := c.runs.Upload(c.ctx, c.r.PathValue("session"), name, mediaType, data)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, offer.Attachment{Type: part.Type, Name: part.Name, MediaType: part.MediaType, Artifact: part.Artifact})
}
