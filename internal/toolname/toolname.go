// Package toolname names the built-in tools that other parts of Belay treat specially. An
// ability that supplies a tool of one of these names gets the same treatment.
package toolname

const (
	// Shell runs a command. A verify command uses it, and a graph quotes the values that it puts
	// into its command.
	Shell = "shell"
	// ReadProcess reads the output of a command that Shell has left in the background.
	ReadProcess = "read_process"
	// StopProcess ends such a command.
	StopProcess = "stop_process"
	// ReadFile is the tool whose policy decides whether a model may learn what a file holds.
	ReadFile = "read_file"
	// ReadOutput reads the part of a tool's long output that the model was not shown.
	ReadOutput = "read_output"
	// FetchURL reads a web page. An operator who gives commands no network forbids it too.
	FetchURL = "fetch_url"
	// UpdatePlan stores the agent's plan, which the terminal shows in full.
	UpdatePlan = "update_plan"
)
