package doctest

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

func TestNoBlockOrLinkEscapesReading(t *testing.T) {
	page := parse("p.md", []byte("# A `run`, again\n\n1. Item\n\n   ```yaml watch norun\n   id: x\n   ```\n\n# A run again\n\n    indented\n\n"+
		"| a |\n|---|\n| [`b\\|c`](d.md#e) |\n\n`belay\nrun`\n"))
	assert.Equal(t, Page{
		Path: "p.md",
		Blocks: []Block{
			{Place: "p.md:5", Info: []string{"yaml", "watch"}, NoRun: true, Text: "id: x\n"},
			{Place: "p.md:11", Text: "indented\n"},
		},
		Spans:   []string{"run", "b|c", "belay run"},
		Links:   []string{"d.md#e"},
		Anchors: []string{"a-run-again", "a-run-again-1"},
	}, page)
}

func TestEveryLinkResolvesAndTheReadmeLeadsToEveryPage(t *testing.T) {
	pages := Pages(t)
	for _, page := range pages {
		for _, link := range page.Links {
			target, err := url.Parse(link)
			require.NoError(t, err, page.Path)
			if target.IsAbs() {
				continue
			}
			file := page.Path
			if target.Path != "" {
				file = path.Join(path.Dir(page.Path), target.Path)
			}
			_, err = os.Stat(filepath.Join(testenv.Root(), file))
			if assert.NoError(t, err, "%s links to %s", page.Path, link) && target.Fragment != "" {
				assert.Contains(t, Read(t, file).Anchors, target.Fragment, "%s links to %s", page.Path, link)
			}
		}
	}
	for _, page := range pages[1:] {
		assert.Contains(t, pages[0].Links, page.Path)
	}
}
