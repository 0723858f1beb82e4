package scaling

import (
	"slices"

	"longpole/internal/metric"
)

// The factors that only a series has.
const (
	GlobalEfficiency       = "global_efficiency"
	ComputationScalability = "computation_scalability"
)

// Factor is a row of the POP table. Each is the product of those one deeper below it.
type Factor struct {
	Name  string `json:"name"`
	Title string `json:"-"`
	Depth int    `json:"depth"`
	// Values are shares, from 0 to about 1.
	Values []float64 `json:"values"`
	// meaning says why the factor is low. Only those without parts have one.
	meaning string
}

var rankFactors = []Factor{
	{Name: metric.ParallelEfficiency, Title: "parallel efficiency", Depth: 1},
	{Name: metric.LoadBalance, Title: "load balance", Depth: 2, meaning: "some ranks have more work than others"},
	{Name: metric.CommunicationEfficiency, Title: "communication", Depth: 2},
	{Name: metric.SerialisationEfficiency, Title: "serialisation", Depth: 3, meaning: "ranks would wait their turn even on an ideal network"},
	{Name: metric.TransferEfficiency, Title: "transfer", Depth: 3, meaning: "moving the data takes long"},
}

var threadFactors = []Factor{
	{Name: metric.ThreadEfficiency, Title: "OpenMP efficiency", Depth: 2},
	{Name: metric.ThreadSerialEfficiency, Title: "serial sections", Depth: 3, meaning: "threads are idle while the master works alone"},
	{Name: metric.ThreadLoadBalance, Title: "thread balance", Depth: 3, meaning: "threads wait for each other in barriers and for locks"},
	{Name: metric.ThreadOverheadEfficiency, Title: "overhead", Depth: 3, meaning: "forking, joining and synchronising take long"},
}

var gpuFactors = []Factor{
	{Name: metric.GPUBusyEfficiency, Title: "GPU busy", Depth: 1, meaning: "GPUs idle until the host gives them work"},
	{Name: metric.GPUCopyEfficiency, Title: "GPU copies", Depth: 1, meaning: "no kernel runs while data is copied"},
}

func (s *Study) addFactors(jobs []Job) {
	s.Factors = slices.Clone(rankFactors)
	if s.Hybrid() {
		for i := range s.Factors {
			s.Factors[i].Depth++
		}
		s.Factors[0].Title = "MPI efficiency"
		s.Factors = slices.Concat([]Factor{{Name: metric.HybridEfficiency, Title: "hybrid efficiency", Depth: 1}}, s.Factors, threadFactors)
	}
	if slices.ContainsFunc(jobs, func(job Job) bool { return metric.HasGPUs(job.Summary.Totals) }) {
		s.Factors = append(s.Factors, gpuFactors...)
	}
	s.Factors = slices.Concat([]Factor{{Name: GlobalEfficiency, Title: "global efficiency"}}, s.Factors, []Factor{{
		Name: ComputationScalability, Title: "computation scalability", Depth: 1,
		meaning: "the same work takes more time, as when it is repeated on each rank or cores share memory bandwidth",
	}})
	if s.addCounts(jobs) {
		s.Factors[len(s.Factors)-1].meaning = ""
		s.Factors = append(s.Factors, counterFactors...)
	}
	for i, job := range jobs {
		for f := range s.Factors {
			s.Factors[f].Values = append(s.Factors[f].Values, s.factor(s.Factors[f].Name, job, s.Runs[i]))
		}
	}
}

func (s *Study) factor(name string, job Job, r Run) float64 {
	computation := s.Runs[0].Useful * s.growth(r) / r.Useful
	switch name {
	case GlobalEfficiency:
		return overall(job.Summary) * computation
	case ComputationScalability:
		return computation
	case InstructionScalability:
		return s.Runs[0].Instructions * s.growth(r) / r.Instructions
	case IPCScalability:
		return r.IPC / s.Runs[0].IPC
	case FrequencyScalability:
		return r.Frequency / s.Runs[0].Frequency
	case metric.HybridEfficiency:
		return ofHosts(job.Summary)
	}
	if value, ok := job.Summary.Totals[name]; ok {
		return value
	}
	return 1 // A run without teams or GPUs loses nothing to them.
}

// Last is the factor's value in the largest run.
func (f Factor) Last() float64 { return f.Values[len(f.Values)-1] }

// IsCause reports whether the factor has no parts.
func (f Factor) IsCause() bool { return f.meaning != "" }
