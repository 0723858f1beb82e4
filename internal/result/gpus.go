package result

// GPUs describes those of a run. The totals have their time.
type GPUs struct {
	// Count counts a GPU once for each rank that uses it. Streams are among the summary's Threads.
	Count   int `json:"count"`
	Streams int `json:"streams"`
	// Path divides the critical path.
	Path PathKinds `json:"critical_path"`
}

// PathKinds is the critical path's time in each kind of work, in seconds.
type PathKinds struct {
	Compute float64 `json:"compute"`
	Copy    float64 `json:"copy"`
	// Transfer is communication without its waiting, on a GPU or on the host.
	Transfer float64 `json:"transfer"`
	Host     float64 `json:"host"`
	// Latency is the time from when a GPU's work could have started until it did.
	Latency float64 `json:"latency"`
}

// HostThreads counts the threads that are no streams.
func (s *Summary) HostThreads() int {
	if s.GPUs == nil {
		return s.Threads
	}
	return s.Threads - s.GPUs.Streams
}
