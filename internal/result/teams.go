package result

// Teams describes the teams of threads in a hybrid run. Their metrics and efficiencies are among the totals.
type Teams struct {
	// Threads counts thread 0 of every rank, and the threads that join its teams.
	Threads int `json:"threads"`
	// Losses lists the call paths at which threads lost the most time, largest first.
	Losses []Hotspot `json:"losses"`
}
