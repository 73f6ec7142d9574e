package tui

import (
	"slices"
	"strings"
	"sync"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/belay/belay/internal/cli/terminal"
)

// printer writes the transcript above the frame, in the order in which its parts were added. It
// has a goroutine of its own, so that formatting a long answer never delays a key. Its methods
// never block.
type printer struct {
	screen *terminal.Screen
	wake   chan struct{}

	mu    sync.Mutex
	queue []func(*tea.Program)
}

func newPrinter(screen *terminal.Screen) *printer {
	return &printer{screen: screen, wake: make(chan struct{}, 1)}
}

// rowsForPrinting is the number of rows that the frame leaves free. Bubble Tea can insert only as
// many rows at once as fit above the frame.
func rowsForPrinting(height int) int { return max(1, height/4) }

func (p *printer) add(job func(*tea.Program)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, job)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// print adds lines that are safe to print.
func (p *printer) print(lines ...string) { p.printLater(func(int) []string { return lines }) }

// printLater adds the lines that format returns for the terminal's width.
func (p *printer) printLater(format func(width int) []string) {
	p.add(func(program *tea.Program) {
		width, height := p.screen.Size()
		var rows []string
		for _, line := range format(width) {
			rows = append(rows, terminal.Break(line, width)...)
		}
		for chunk := range slices.Chunk(rows, rowsForPrinting(height)) {
			text := strings.Join(chunk, "\n")
			if !p.screen.HasColour() {
				text = ansi.Strip(text)
			}
			if text == "" {
				text = " " // Bubble Tea would print nothing for an empty line.
			}
			program.Println(text)
		}
	})
}

// then applies an update once all that has been added so far is on the screen.
func (p *printer) then(apply update) { p.add(func(program *tea.Program) { program.Send(apply) }) }

// drained returns a channel that is closed once all that has been added so far is on the screen.
func (p *printer) drained() <-chan struct{} {
	done := make(chan struct{})
	p.add(func(*tea.Program) { close(done) })
	return done
}

// Write adds whole lines, which the rest of the command prints on its screen.
func (p *printer) Write(text []byte) (int, error) {
	p.print(strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")...)
	return len(text), nil
}

// run prints until done is closed.
func (p *printer) run(done <-chan struct{}, program *tea.Program) {
	for {
		select {
		case <-done:
			return
		case <-p.wake:
		}
		p.mu.Lock()
		jobs := p.queue
		p.queue = nil
		p.mu.Unlock()
		for _, job := range jobs {
			job(program)
		}
	}
}
