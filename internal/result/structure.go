package result

// The kinds of Structure.
const (
	MasterWorker = "master-worker"
	Pipeline     = "pipeline"
	Groups       = "groups"
	SPMD         = "spmd"
	Other        = "other"
)

// Structure is the shape of a run's communication.
type Structure struct {
	Kind string `json:"kind"`
	// Description says it in a phrase, as in "SPMD on a 2-D grid, 4 neighbours each".
	Description string `json:"description"`
	Masters     []int  `json:"masters,omitempty"`
	// Stages holds a pipeline's ranks, in the order that data passes them.
	Stages []int `json:"stages,omitempty"`
	// Pattern names an SPMD run's neighbour pattern.
	Pattern string `json:"pattern,omitempty"`
	Farm    *Farm  `json:"farm,omitempty"`
	// Groups is ordered by their lowest ranks.
	Groups []Group `json:"groups,omitempty"`
}

// Group is ranks with a job of their own.
type Group struct {
	// Ranks ascends.
	Ranks []int `json:"ranks"`
	// Function marks the job. It is the last of the Place's call path.
	Function string `json:"function"`
	Place
	// Busy is the mean rank's time outside communication.
	Busy float64 `json:"busy"`
}

// Farm describes the tasks of a master/worker run.
type Farm struct {
	Workers int   `json:"workers"`
	Tasks   int64 `json:"tasks"`
	// Rounds is set if the master hands each worker one task, and collects all before the next.
	Rounds       int64   `json:"rounds,omitempty"`
	ShortestTask float64 `json:"shortest_task"`
	MeanTask     float64 `json:"mean_task"`
	LongestTask  float64 `json:"longest_task"`
	// MasterUtilisation and WorkerIdle are shares of the run time.
	MasterUtilisation float64 `json:"master_utilisation"`
	WorkerIdle        float64 `json:"worker_idle"`
	// Limit is what binds the run time: "master", "longest-task" or "workers".
	Limit string `json:"limit"`
}
