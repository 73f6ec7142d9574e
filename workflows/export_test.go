package workflows

// AgentCopy returns the agent driver under a name that a test can register.
func AgentCopy() Driver {
	driver := agentDriver
	driver.Name = "copy"
	return driver
}
