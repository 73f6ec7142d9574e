package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"html"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

var pictures = flag.String("pictures", "", "save the README's pictures in this `folder`")

// TestPicture holds the demo as a conversation, and draws the terminal and the console. "make picture" runs it.
func TestPicture(t *testing.T) {
	if *pictures == "" {
		t.Skip("it needs -pictures")
	}
	m, demo := newMachine(t), filepath.Join(testenv.Root(), "examples/demo")
	require.NoError(t, os.CopyFS(m.workspace, os.DirFS(filepath.Join(demo, "repo"))))
	term := m.openTerminalOfSize(96, 60, m.command(binary, "--user", "you", "--model", "script/"+filepath.Join(demo, "script.yaml")))
	term.enter("Make the failing test pass. Leave the test as it is.")
	term.see("Allow? shell")
	term.press("a\r")
	term.see("Allow? edit_file")
	term.press("\x1b[B")
	term.see("› y")

	// The picture starts at the message, because the heading has this machine's paths.
	rows := strings.Split(term.screen(), "\n")
	first := slices.IndexFunc(rows, func(row string) bool { return strings.HasPrefix(row, "> Make") })
	term.inspect(func(e *vt.Emulator) {
		require.NoError(t, os.WriteFile(filepath.Join(*pictures, "session.svg"), []byte(drawSVG(e, first, len(rows))), 0o644))
	})

	b := m.openConsole("--user", "you")
	b.press("Make the failing test pass.")
	b.see("Budget")
	evaluate[string](b, `document.getElementById("facts").firstChild.textContent = ""`) // It names the script by its path.
	b.do(chromedp.EmulateViewport(1100, 600))
	b.screenshot(filepath.Join(*pictures, "console.png"))
}

var palette = map[color.Color]string{
	ansi.Red: "#f47067", ansi.Green: "#6bc46d", ansi.Yellow: "#daaa3f", ansi.Magenta: "#dcbdfb", ansi.Cyan: "#56d4dd", ansi.BrightBlack: "#768390",
}

// drawSVG draws the emulator's rows from first up to end.
func drawSVG(e *vt.Emulator, first, end int) string {
	const cellWidth, rowHeight, margin = 8.4, 19, 16
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14">`+"\n",
		cellWidth*float64(e.Width())+2*margin, rowHeight*(end-first)+2*margin)
	svg.WriteString(`<rect width="100%" height="100%" rx="8" fill="#1c2128"/>` + "\n")
	for y := first; y < end; y++ {
		for x := 0; x < e.Width(); {
			start, style, text := x, e.CellAt(x, y).Style, ""
			for ; x < e.Width() && e.CellAt(x, y).Style.Equal(&style); x++ {
				text += e.CellAt(x, y).Content
			}
			if text = strings.TrimRight(text, " "); text == "" {
				continue
			}
			look := fmt.Sprintf(`fill="%s"`, cmp.Or(palette[style.Fg], "#cdd9e5"))
			if style.Attrs&uv.AttrBold != 0 {
				look += ` font-weight="bold"`
			}
			if style.Attrs&uv.AttrFaint != 0 {
				look += ` opacity="0.6"`
			}
			fmt.Fprintf(&svg, `<text x="%.1f" y="%d" textLength="%.1f" xml:space="preserve" %s>%s</text>`+"\n",
				margin+cellWidth*float64(start), margin+rowHeight*(y-first)+14, cellWidth*float64(ansi.StringWidth(text)), look, html.EscapeString(text))
		}
	}
	return svg.String() + "</svg>\n"
}
