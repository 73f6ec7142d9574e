package tui

import (
	"context"
	"os"
	"sync"
	"time"

	"charm.land/bubbles/v2/spinner"
	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
)

// leaveTimeout is how long leaving waits for what the user has sent to arrive.
const leaveTimeout = 5 * time.Second

// model is the state of the view.
type model struct {
	ctx          context.Context
	app          *app.App
	conversation *conversation.Conversation
	tty          *os.File
	program      *tea.Program
	printer      *printer
	transcript   *transcript
	// tasks counts the goroutines that may print, and so must end before the screen is restored.
	tasks sync.WaitGroup

	// single is set if the view shows one run, and ends with it.
	single bool
	// canLeave lets Ctrl-D end the command while a run goes on.
	canLeave    bool
	hasKeyboard bool
	// begin starts the view's first work.
	begin func() tea.Cmd

	width, height int
	editor        editor
	menu          menu
	spinner       spinner.Model
	spinning      bool
	// hint replaces the status line until the next key.
	hint string
	// hidden is set while another program has the terminal.
	hidden bool
	// drawn is the last frame.
	drawn tea.View

	// run is the run that is being followed, or nil.
	run *following
	// lastRunID is the newest run of the session that has been shown.
	lastRunID string
	usage     usage

	// entered holds the lines that the user has entered, and that wait for the job to end.
	entered []draft
	// job is the command or the start of a run that is under way, or nil.
	job *job

	// leaving is set once the view is to end, and reason is the error to end with.
	leaving bool
	reason  error
	// quitting is set once nothing is left to do but to print the rest of the transcript.
	quitting bool
}

// update is a message that changes the model. The event loop calls it.
type update func() tea.Cmd

func newModel(ctx context.Context, a *app.App, c *conversation.Conversation) *model {
	m := &model{
		ctx: ctx, app: a, conversation: c, tty: a.Screen.TTY(), hasKeyboard: a.HasKeyboard(),
		printer: newPrinter(a.Screen), transcript: &transcript{app: a},
		editor: newEditor(), spinner: spinner.New(spinner.WithSpinner(spinner.MiniDot)), usage: newUsage(),
	}
	m.resize(a.Screen.Size())
	c.Add(m.transcript.outputCommand())
	c.AddHelp(keyHelp)
	return m
}

// Init implements [tea.Model].
func (m *model) Init() tea.Cmd { return func() tea.Msg { return update(m.begin) } }

// Update implements [tea.Model].
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case update:
		cmd = msg()
	case tea.WindowSizeMsg:
		m.eraseReflowed(msg.Width, msg.Height)
		m.resize(msg.Width, msg.Height)
	case tea.KeyPressMsg:
		cmd = m.edit(func() tea.Cmd { return m.press(msg) })
	case tea.PasteStartMsg:
		m.editor.noteBeginning(m.answerable())
	case tea.PasteMsg:
		cmd = m.paste(msg.Content)
	case tea.ResumeMsg:
		m.hidden = false
	case spinner.TickMsg:
		if m.spinning = m.isWorking(); m.spinning {
			m.spinner, cmd = m.spinner.Update(msg)
			cmd = tea.Batch(cmd, m.renderLiveReply())
		}
	}
	return m, tea.Batch(cmd, m.advance())
}

func (m *model) isWorking() bool { return m.run != nil || m.job != nil }

// advance starts whatever has become possible.
func (m *model) advance() tea.Cmd {
	var cmds []tea.Cmd
	for len(m.entered) > 0 && m.job == nil && !m.leaving && (m.run == nil || !m.run.ended) {
		next := m.entered[0]
		m.entered = m.entered[1:]
		cmds = append(cmds, m.handle(next))
	}
	if m.run != nil {
		cmds = append(cmds, m.sendNext(), m.finishRun())
	}
	if m.leaving && m.job == nil && (m.run == nil || len(m.run.outbox.Waiting()) == 0) {
		m.quit()
	}
	if m.isWorking() && !m.spinning {
		m.spinning = true
		cmds = append(cmds, m.spinner.Tick)
	}
	return tea.Batch(cmds...)
}

// inBackground runs work in another goroutine, and then applies the update that it returns.
func inBackground(work func() update) tea.Cmd { return func() tea.Msg { return work() } }

// after applies an update after a delay.
func after(delay time.Duration, apply update) tea.Cmd {
	return tea.Tick(delay, func(time.Time) tea.Msg { return apply })
}

// leave ends the view, once what the user has sent has arrived.
func (m *model) leave(reason error) tea.Cmd {
	if m.leaving {
		return nil
	}
	m.leaving, m.reason = true, reason
	return after(leaveTimeout, func() tea.Cmd {
		m.quit()
		return nil
	})
}

func (m *model) quit() {
	if !m.quitting {
		m.quitting = true
		m.printer.then(func() tea.Cmd { return tea.Quit })
	}
}
