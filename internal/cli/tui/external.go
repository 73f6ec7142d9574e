package tui

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	tea "charm.land/bubbletea/v2"
)

// editOutside opens the draft in the user's own editor. The run goes on meanwhile.
func (m *model) editOutside() tea.Cmd {
	path, err := saveDraft(m.editor.text())
	if err != nil {
		m.app.Screen.Error(fmt.Errorf("save the draft for your editor: %w", err))
		return nil
	}
	// As for git, the variable is a command line, and may have arguments.
	program := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	m.hidden = true
	return tea.ExecProcess(exec.Command("/bin/sh", "-c", program+` "$1"`, "sh", path), func(err error) tea.Msg {
		defer os.Remove(path)
		var edited []byte
		if err == nil {
			edited, err = os.ReadFile(path)
		}
		return update(func() tea.Cmd {
			m.hidden = false
			if err != nil {
				m.app.Screen.Error(fmt.Errorf("the editor %s failed, so the draft is unchanged: %w", program, err))
			} else {
				m.editor.replace(strings.TrimRight(strings.TrimPrefix(string(edited), "\ufeff"), "\r\n"))
			}
			return nil
		})
	})
}

func saveDraft(text string) (path string, err error) {
	file, err := os.CreateTemp("", "belay-message-*.md")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), errors.Join(err, file.Close())
}
