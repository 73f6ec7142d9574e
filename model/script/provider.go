package script

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/model"
)

const (
	roundMark = "{{round}}"
	maxPieces = 32
	// A long-lived worker forgets its parsed files when it has this many.
	maxCachedFiles = 64
)

// Options configures a [Provider].
type Options struct {
	// Script answers for every model name. If it is nil, a model's name is the
	// path of a script file in YAML or JSON.
	Script *Script
}

// Provider is a [model.Provider] that plays scripts.
type Provider struct {
	fixed *Script

	mu    sync.Mutex
	files map[string]parsedFile
}

type parsedFile struct {
	info   os.FileInfo
	script *Script
}

// New returns a provider. It reads a file at first use, and again when the file
// has changed.
func New(opts Options) *Provider {
	return &Provider{fixed: opts.Script, files: map[string]parsedFile{}}
}

// Capabilities implements [model.Provider]. It returns an error if the script is
// invalid.
func (p *Provider) Capabilities(_ context.Context, name string) (model.Capabilities, error) {
	s, err := p.load(name)
	if err != nil {
		return model.Capabilities{}, failed(err)
	}
	return model.Capabilities{ContextWindow: cmp.Or(s.ContextWindow, defaultContextWindow), Tools: true, Images: true}, nil
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	s, err := p.load(req.Model)
	if err != nil {
		return model.Reply{}, failed(err)
	}
	reply, err := s.choose(req)
	if err != nil {
		return model.Reply{}, failed(fmt.Errorf("%s: %w", req.Model, err))
	}
	message, err := reply.message(strconv.Itoa(req.Round + 1))
	if err != nil {
		return model.Reply{}, failed(fmt.Errorf("%s: %w", req.Model, err))
	}
	if err := stream(ctx, message.Text(), time.Duration(reply.Delay), onText); err != nil {
		return model.Reply{}, err
	}
	var usage *model.Usage
	if reply.Usage != nil {
		usage = new(*reply.Usage)
	}
	if e := reply.Error; e != nil {
		return model.Reply{Usage: usage}, &model.Error{
			Kind:    cmp.Or(e.Kind, model.Permanent),
			Message: cmp.Or(e.Message, "the script fails this call"),
		}
	}
	if usage == nil {
		usage = &model.Usage{
			InputTokens:  model.EstimateTokens(req),
			OutputTokens: model.EstimateTokens(model.Request{Messages: []model.Message{message}}),
		}
		// Budgets rely on no model exceeding the output that it was allowed.
		if req.MaxOutputTokens > 0 {
			usage.OutputTokens = min(usage.OutputTokens, req.MaxOutputTokens)
		}
	}
	return model.Reply{Message: message, Stop: model.Complete, Usage: usage}, nil
}

func failed(err error) error {
	return &model.Error{Kind: model.Permanent, Message: "model script: " + err.Error()}
}

func (p *Provider) load(path string) (*Script, error) {
	if p.fixed != nil {
		return p.fixed, p.fixed.check()
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w: script/FILE must name a file that the worker can read", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if f, ok := p.files[path]; ok && f.info.ModTime().Equal(info.ModTime()) && f.info.Size() == info.Size() {
		return f.script, nil
	}
	s := new(Script)
	if err := yamlfile.ReadFile(path, s); err != nil {
		return nil, err
	}
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(p.files) >= maxCachedFiles {
		clear(p.files)
	}
	p.files[path] = parsedFile{info, s}
	return s, nil
}

func (r Reply) message(round string) (model.Message, error) {
	message := model.NewMessage(model.Assistant, strings.ReplaceAll(r.Text, roundMark, round))
	for _, call := range r.ToolCalls {
		arguments := "{}"
		if len(call.Arguments) > 0 {
			encoded, err := plainjson.Marshal(call.Arguments)
			if err != nil {
				return model.Message{}, fmt.Errorf("arguments of %s: %w", call.Name, err)
			}
			arguments = strings.NewReplacer(`":"`+roundMark+`"`, `":`+round, roundMark, round).Replace(string(encoded))
		}
		message.Calls = append(message.Calls, model.ToolCall{Name: call.Name, Arguments: json.RawMessage(arguments)})
	}
	return message, nil
}

// stream passes text to onText a few words at a time, and takes delay in total.
func stream(ctx context.Context, text string, delay time.Duration, onText func(string)) error {
	words := strings.SplitAfter(text, " ")
	pieces := slices.Collect(slices.Chunk(words, (len(words)+maxPieces-1)/maxPieces))
	for _, piece := range pieces {
		if text := strings.Join(piece, ""); text != "" && onText != nil {
			onText(text)
		}
		if delay > 0 {
			select {
			case <-time.After(delay / time.Duration(len(pieces))):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return ctx.Err()
}
