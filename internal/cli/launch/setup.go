package launch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
)

// setUpModel leads a user who has no model to one. It returns false if the user gives up, and true
// if it is worth looking for a model again.
func setUpModel(ctx context.Context, a *app.App) bool {
	set, err := a.Providers()
	if err != nil {
		return false
	}
	var offered []registry.Row
	question := []string{a.Screen.Paint(terminal.Bold, "Belay needs a model. Which do you want to use?")}
	for _, row := range set.Rows() {
		needs := "with an API key"
		if row.API == registry.Ollama {
			needs = "on this machine, with no key"
		} else if row.DefaultModel == "" || keyring.CheckLogin(row) != nil {
			continue
		}
		offered = append(offered, row)
		question = append(question, fmt.Sprintf("%3d. %s, %s", len(offered), terminal.OneLine(row.Title), needs))
	}
	answer, err := a.Ask(ctx, append(question, "Type a number, or press Enter to leave.")...)
	if err != nil || answer == "" {
		return false
	}
	for i, row := range offered {
		if answer == strconv.Itoa(i+1) || answer == row.Name || strings.EqualFold(answer, row.Title) {
			return setUpProvider(ctx, a, row)
		}
	}
	a.Screen.Warn("that is not one of the numbers")
	return true
}

func setUpProvider(ctx context.Context, a *app.App, row registry.Row) bool {
	if row.API == registry.Ollama {
		_, err := a.Ask(ctx, `Install Ollama from https://ollama.com, start it, and run "ollama pull qwen3" in another terminal.`, "Press Enter when that is done.")
		return err == nil
	}
	err := a.LogIn(ctx, row.Name)
	if err != nil && !errors.Is(err, exit.Cancelled) && ctx.Err() == nil {
		a.Screen.Warn("%v", err)
		return true
	}
	return err == nil
}
