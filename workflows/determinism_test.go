package workflows

import "go.temporal.io/sdk/workflow"

// workflowcheck follows only direct calls from functions that take a
// [workflow.Context], and a driver is called through a field. This function is
// never run: it leads the check to every shipped driver and every service.
var _ = reachDrivers

func reachDrivers(ctx workflow.Context) {
	run := &Run{ctx: ctx}
	_, _ = agentLoop(run)
	_ = finishingReply(run, nil)
	_, _ = driveGraph(run)
	_, _ = driveRepeat(run)
	_, _ = driveTeam(run)

	_, _ = run.Ask()
	_, _ = run.AskChoice(nil)
	_, _ = run.Budget()
	_, _ = run.CallControlModel("", "")
	_, _ = run.CallTool("", Text{})
	_, _ = run.History(0)
	_ = run.Options(nil)
	_, _ = run.RunChild(Child{})
	_, _ = run.TakeInput()
}
