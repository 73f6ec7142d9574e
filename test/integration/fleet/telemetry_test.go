package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

const marker = "zebra7marker"

func TestSpansEndHoweverTheWorkDoesAndHoldNoContent(t *testing.T) {
	t.Parallel()
	def := presets.Base()
	def.Abilities = []harness.Ability{agent.Subagents{}, harness.NewTool("act", "Act.", harness.ReadOnly,
		func(ctx context.Context, in struct{ How, Text string }) (string, error) {
			switch in.How {
			case "panic":
				panic(in.Text)
			case "hang":
				<-ctx.Done()
			}
			return in.Text, ctx.Err()
		})}
	stalled := make(chan struct{}, 2)
	stall := func(ctx context.Context) error {
		stalled <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}
	def.Controller = func(ctx context.Context, step harness.Step) (_ harness.Choice, err error) {
		switch step.RunID {
		case "controller-fails":
			err = errors.New(marker)
		case "controller-stalls":
			err = stall(ctx)
		}
		return harness.Choice{}, err
	}
	def.Completion = []harness.CompletionPolicy{harness.CompletionFunc(func(ctx context.Context, c harness.Candidate) (harness.Verdict, error) {
		if c.RunID == "completion-stalls" {
			return harness.Verdict{}, stall(ctx)
		}
		if c.Answer == marker {
			return harness.Verdict{}, errors.New(c.Answer)
		}
		return harness.Verdict{Action: harness.Accept}, nil
	})}
	act := func(how string) script.Reply { return call("act", "How", how, "Text", marker) }
	spans := tracetest.NewInMemoryExporter()
	r := temporaltest.New(t, belay.WorkerOptions{Spans: spans, Harnesses: []harness.Definition{def}, Providers: temporaltest.Script(script.Script{
		Conversations: []script.Conversation{
			{When: "well", Replies: replies(act("")).Replies},
			{When: "completion-stalls", Replies: replies().Replies},
			{When: "parent", Replies: replies(call("task", "prompt", "well")).Replies},
			{When: "panic", Replies: []script.Reply{act("panic"), {Text: marker}}},
			{When: "error", Replies: []script.Reply{{Error: &script.Failure{Message: marker}}}},
			{When: "hang", Replies: []script.Reply{act("hang")}},
			{When: "slow", Replies: []script.Reply{{Text: marker, Delay: script.Duration(time.Hour)}}},
		},
	})})
	want := map[string][]string{
		"well":   {"invoke_agent base completed", "controller", "chat model", "execute_tool act", "completion"},
		"parent": {"invoke_agent base completed", "execute_tool task", "execute_tool act"},
		"panic":  {"invoke_agent base failed !host_error", "execute_tool act !panic", "completion !_OTHER"},
		"error":  {"invoke_agent base failed !model_error", "chat model !permanent"},
		"hang":   {"invoke_agent base cancelled", "execute_tool act !interrupted"},
		"slow":   {"invoke_agent base cancelled", "chat model !interrupted"},

		"controller-fails":  {"invoke_agent base failed !host_error", "controller !_OTHER"},
		"controller-stalls": {"invoke_agent base cancelled", "controller !interrupted"},
		"completion-stalls": {"invoke_agent base cancelled", "completion !interrupted"},
	}
	for id := range want {
		run := r.Begin(belay.Request{ID: id, Harness: "base", Input: id + " " + marker, Approve: approvals.AllowAll})
		if started, cancels := map[string]harness.EventType{"hang": harness.ToolStarted, "slow": harness.ModelStarted}[id]; cancels {
			r.Await(run, started, 1)
			require.NoError(t, run.Cancel(r.Ctx))
		} else if strings.HasSuffix(id, "stalls") {
			<-stalled
			require.NoError(t, run.Cancel(r.Ctx))
		}
		r.Result(run)
	}
	r.Worker.Stop()

	got, roots, known := map[string][]string{}, map[string]string{}, map[string]bool{}
	for _, span := range spans.GetSpans() {
		assert.NotContains(t, fmt.Sprint(span.Name, span.Attributes, span.Events, span.Status), marker)
		line, trace := span.Name, span.SpanContext.TraceID().String()
		known[span.SpanContext.SpanID().String()] = true
		for _, attribute := range span.Attributes {
			switch value := attribute.Value.AsString(); {
			case attribute.Key == "belay.run.status":
				line += " " + value
			case attribute.Key == "error.type":
				line += " !" + value
			case attribute.Key == "belay.run.id" && !span.Parent.IsValid():
				assert.NotContains(t, roots, value)
				roots[value] = trace
			}
		}
		got[trace] = append(got[trace], line)
	}
	assert.Len(t, roots, len(want))
	for id, lines := range want {
		assert.Subset(t, got[roots[id]], lines, id)
	}
	for _, span := range spans.GetSpans() {
		assert.True(t, !span.Parent.IsValid() || known[span.Parent.SpanID().String()], "%s has lost its parent", span.Name)
	}
}

type brokenExporter func()

func (export brokenExporter) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error {
	export()
	return errors.New("the collector is down")
}

func (brokenExporter) Shutdown(context.Context) error { return nil }

func TestBrokenExporterAffectsNoRun(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(){"fails": func() {}, "panics": func() { panic("broken") }, "hangs": func() { <-t.Context().Done() }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			called := make(chan struct{}, 100)
			r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(replies()), Spans: brokenExporter(func() {
				called <- struct{}{}
				fault()
			})})
			assert.Equal(t, harness.Completed, r.Result(r.Begin(belay.Request{Harness: "base"})).Status)
			<-called
			assert.Equal(t, harness.Completed, r.Result(r.Begin(belay.Request{Harness: "base"})).Status)
		})
	}
}
