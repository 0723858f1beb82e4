package result

// Outside is the time that the processes live before and after the run. Each part is the longest of any rank, and nil if it is not known.
type Outside struct {
	// StartUp is the time before the library's Init call, and ShutDown that after Finalize.
	StartUp  *float64 `json:"start_up,omitempty"`
	ShutDown *float64 `json:"shut_down,omitempty"`
	// InitAndFinalize is what those calls add between them and the run.
	InitAndFinalize float64 `json:"init_and_finalize,omitempty"`
}

// Cores says how the threads got their cores during the run. Times are summed over threads.
type Cores struct {
	Threads int `json:"threads"`
	// CPUs counts those that the threads were allowed to run on.
	CPUs    int     `json:"cpus"`
	CPUTime float64 `json:"cpu_time"`
	// Waited is the time for which threads were ready to run and had no core. One of LongestRank had the most of it, LongestWait.
	Waited      float64 `json:"core_wait"`
	LongestWait float64 `json:"longest_core_wait"`
	LongestRank int     `json:"longest_core_wait_rank"`
	Switches    int64   `json:"involuntary_switches"`
}

// Unexplained is the time in blocking calls whose cause the trace does not show.
type Unexplained struct {
	Seconds float64 `json:"seconds"`
	// InCommunication is its part in calls of the message-passing library.
	InCommunication float64 `json:"in_communication"`
	// Share is of the time of all threads.
	Share float64 `json:"share"`
	// Calls has those with the most, largest first.
	Calls []UnexplainedCall `json:"calls"`
}

// UnexplainedCall is a call path's part in that.
type UnexplainedCall struct {
	Place
	Seconds float64 `json:"seconds"`
	// Reason is a keyword, and Remedy says in sentences what is missing and what would explain the time.
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
}
