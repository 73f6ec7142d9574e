package process

// Limits bounds what a command and all its descendants may use together. Zero means no limit.
// They have no effect unless [EnforcesLimits] is true.
type Limits struct {
	// Memory is in bytes. It leaves out the pages of files, which the system can reclaim.
	Memory int64 `json:"memory,omitempty"`
	// Processes counts each thread as a process, as the kernel's own limits do.
	Processes int `json:"processes,omitempty"`
}
