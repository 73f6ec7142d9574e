package conversation

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/skills"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/text/suggest"
)

// Command is a slash command. It prints its answer on the screen.
type Command struct {
	// Name has no slash. Argument names what may follow it, and is empty if nothing may.
	Name, Argument, Summary string
	// Run gets the argument, and the run that is going or nil.
	Run func(ctx context.Context, argument string, going *belay.Run) (Outcome, error)
	// Choices, if set, lists values for the argument.
	Choices func(ctx context.Context) ([]Choice, error)
	// TakesAnyValue is set if the argument need not be one of the choices.
	TakesAnyValue bool

	// needsIdle refuses the command while a run is going.
	needsIdle bool
	// inSingleRun offers the command in "belay run" and "belay attach" too.
	inSingleRun bool
}

// Choice is a value for the argument of a command.
type Choice struct {
	// Title describes the value in the user's own words, and Detail in Belay's. Both may be empty.
	Value, Title, Detail string
}

// Outcome is what a front end must do after a command. The zero value asks for nothing.
type Outcome struct {
	// Message is to be sent to the agent, as if the user had typed it.
	Message string
	// Started is a run that the command has started, and that is to be followed.
	Started *belay.Run
	// Switched is set if the conversation is now in another session.
	Switched bool
	// Choose is a command whose argument the user is to choose.
	Choose *Command
	// Leave ends the front end. Cancel has it first cancel the run that is going.
	Leave, Cancel bool
}

// commandLine matches a command and its argument. It does not match a path, such as /etc/hosts.
var commandLine = regexp.MustCompile(`(?s)^/([^\s/]*)(?:\s+(.*))?$`)

// Split divides a line into the name of a command and its argument. isCommand is false if the
// line is a message, which a line that starts with a space always is.
func Split(line string) (name, argument string, isCommand bool) {
	match := commandLine.FindStringSubmatch(line)
	if match == nil {
		return "", "", false
	}
	return strings.ToLower(match[1]), strings.TrimSpace(match[2]), true
}

// Interpret does what a line asks for, if it is a command. Any other line comes back as the
// outcome's message. going is the run that is going, or nil.
func (c *Conversation) Interpret(ctx context.Context, line string, going *belay.Run) (Outcome, error) {
	name, argument, isCommand := Split(line)
	if !isCommand {
		return Outcome{Message: strings.TrimSpace(line)}, nil
	}
	command, err := c.Find(name)
	switch {
	case err != nil:
		return Outcome{}, err
	case command.Argument == "" && argument != "":
		return Outcome{}, fmt.Errorf("/%s takes no argument", name)
	case command.needsIdle && going != nil:
		return Outcome{}, fmt.Errorf("/%s must wait until the agent has finished, or you have interrupted it", name)
	}
	return command.Run(ctx, argument, going)
}

// Find returns the command that has a name.
func (c *Conversation) Find(name string) (*Command, error) {
	if name == "exit" {
		name = "quit"
	}
	commands := c.Commands()
	var names []string
	for i, command := range commands {
		if command.Name == name {
			return &commands[i], nil
		}
		names = append(names, "/"+command.Name)
	}
	return nil, fmt.Errorf("there is no command /%s here (to send it as a message, start with a space): %s",
		terminal.Shorten(name, 40), suggest.For("/"+name, names))
}

// Add adds a command of the front end's own. Call it before the conversation is used.
func (c *Conversation) Add(command Command) { c.commands = append(c.commands, command) }

// AddHelp adds lines to the answer of /help. Call it before the conversation is used.
func (c *Conversation) AddHelp(lines []string) { c.moreHelp = lines }

// Remove removes commands that make no sense in a front end. Call it before the conversation is used.
func (c *Conversation) Remove(names ...string) {
	c.commands = slices.DeleteFunc(c.commands, func(command Command) bool { return slices.Contains(names, command.Name) })
}

// Commands returns the commands, followed by one for each skill that has another name.
func (c *Conversation) Commands() []Command {
	commands := slices.Clone(c.commands)
	for _, skill := range c.skills() {
		name := strings.ToLower(skill.Name)
		parsed, _, _ := Split("/" + name)
		if parsed != name || slices.ContainsFunc(commands, func(other Command) bool { return other.Name == name }) {
			continue
		}
		commands = append(commands, Command{
			Name: name, Argument: "[TEXT]", Summary: terminal.Shorten(skill.Description, 100),
			Run: func(_ context.Context, argument string, _ *belay.Run) (Outcome, error) {
				return Outcome{Message: strings.TrimSpace(fmt.Sprintf("Read the skill %q, and follow it.\n\n%s", skill.Name, argument))}, nil
			},
		})
	}
	return commands
}

// skills returns the skills that the next run will have, as far as this machine can tell.
func (c *Conversation) skills() (list []skills.Skill) {
	request := c.Settings()
	def, err := launch.HarnessOf(request)
	if err != nil || request.Workspace == "" {
		return nil
	}
	for _, ability := range launch.AbilitiesOf[skills.Skills](&def) {
		list = append(list, ability.List(&harness.Env{Root: def.Root, Workspace: c.Workspace(), Environ: request.Environ})...)
	}
	return list
}

// maxPrintedChoices is how many choices [Conversation.PrintChoices] prints.
const maxPrintedChoices = 30

// PrintChoices lists the values for a command's argument, for a front end that has no menu.
func (c *Conversation) PrintChoices(ctx context.Context, command *Command) error {
	choices, err := command.Choices(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, choice := range choices[:min(len(choices), maxPrintedChoices)] {
		rows = append(rows, []string{"/" + command.Name + " " + choice.Value, terminal.JoinParts(choice.Title, choice.Detail)})
	}
	c.app.Screen.Print(terminal.Table(rows)...)
	if more := len(choices) - len(rows); more > 0 {
		c.app.Screen.Note("and %d more", more)
	}
	return nil
}
