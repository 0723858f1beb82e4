package metric

import (
	"math"
	"slices"
	"strings"
)

// The headline efficiency, and the factors that give it when multiplied with ParallelEfficiency.
const (
	Efficiency         = "efficiency"
	ThreadsFactor      = "thread_efficiency"
	IOEfficiency       = "io_efficiency"
	BlockingEfficiency = "blocking_efficiency"
	// In a run with GPUs, work is what those compute, and these two take the place of the three above.
	GPUBusyEfficiency = "gpu_busy_efficiency"
	GPUCopyEfficiency = "gpu_copy_efficiency"
)

// Factor is an efficiency as the views show it. It is the product of those one deeper below it.
type Factor struct {
	Name, Title, Phrase string
	Depth               int
}

// factors is the tree of efficiencies.
var factors = []Factor{
	{Efficiency, "efficiency", "work, as a share of the run time", 0},
	{ParallelEfficiency, "parallel efficiency", "the average rank's time outside MPI, as a share of the run time", 1},
	{LoadBalance, "load balance", "the average rank's work, as a share of the busiest rank's", 2},
	{CommunicationEfficiency, "communication", "the busiest rank's work, as a share of the run time", 2},
	{SerialisationEfficiency, "serialisation", "low if ranks would wait their turn even on an ideal network", 3},
	{TransferEfficiency, "transfer", "low if moving the data takes long", 3},
	{ThreadsFactor, "threads", "low if threads idle or wait; high if they work during MPI calls", 1},
	{ThreadSerialEfficiency, "serial sections", "low if threads are idle while the master works alone", 2},
	{ThreadLoadBalance, "thread balance", "low if threads wait for each other in barriers and for locks", 2},
	{ThreadOverheadEfficiency, "overhead", "low if forking, joining and synchronising take long", 2},
	{IOEfficiency, "I/O", "low if much of the time outside MPI goes to files", 1},
	{BlockingEfficiency, "other blocking", "low if much of the time outside MPI goes to a GPU's calls or the like", 1},
	{GPUBusyEfficiency, "GPU busy", "low if GPUs idle until the host gives them work", 1},
	{GPUCopyEfficiency, "GPU copies", "low if no kernel runs while data is copied", 1},
}

// gpuPhrases are for a run in which communication costs only what no kernel hides.
var gpuPhrases = map[string]string{
	ParallelEfficiency:      "low if ranks communicate or wait while no kernel runs",
	LoadBalance:             "low if some ranks do so for longer than others",
	CommunicationEfficiency: "low if even the busiest rank does so for long",
}

// Factors is the tree of efficiencies, as far as it says something of some runs, given by their totals. Most lose nothing
// to threads, files or a GPU. Then the headline is the parallel efficiency, and all time outside MPI is work.
func Factors(runs ...map[string]float64) (tree []Factor) {
	const slight = 0.0005
	plain, ofThreads := true, false
	for _, f := range factors {
		known, matters := true, f.Depth != 1 || f.Name == ParallelEfficiency || f.Name == GPUBusyEfficiency
		if ofThreads = f.Name == ThreadsFactor || ofThreads && f.Depth > 1; ofThreads && slices.ContainsFunc(runs, HasGPUs) {
			continue
		}
		for _, totals := range runs {
			value, has := Value(totals, f.Name)
			known, matters = known && has, matters || math.Abs(value-1) > slight || f.Name == ThreadsFactor && HasTeams(totals)
		}
		if known && matters {
			tree, plain = append(tree, f), plain && (f.Depth != 1 || f.Name == ParallelEfficiency)
		}
	}
	for i := range tree {
		if f := &tree[i]; gpuPhrases[f.Name] != "" && slices.ContainsFunc(runs, HasGPUs) && !plain {
			f.Phrase = gpuPhrases[f.Name]
		} else if plain && f.Depth > 1 {
			f.Depth--
		} else if f.Depth > 1 {
			f.Phrase = strings.Replace(f.Phrase, "'s work", "'s time outside MPI", 1)
		}
	}
	return slices.DeleteFunc(tree, func(f Factor) bool { return plain && f.Name == ParallelEfficiency })
}

// Value finds an efficiency in a run's totals. A job stored before there was a headline has the nearest that it knows.
func Value(totals map[string]float64, name string) (value float64, known bool) {
	for _, name := range append([]string{name}, standIns[name]...) {
		if value, known = totals[name]; known {
			break
		}
	}
	return value, known
}

var standIns = map[string][]string{Efficiency: {HybridEfficiency, ParallelEfficiency}, ThreadsFactor: {ThreadEfficiency}}

// Headline is the share of the time that is work.
func Headline(totals map[string]float64) float64 {
	value, _ := Value(totals, Efficiency)
	return value
}

// Efficiencies names all that a run can have.
func Efficiencies() []string {
	names := []string{HybridEfficiency, ThreadEfficiency}
	for _, f := range factors {
		names = append(names, f.Name)
	}
	return names
}
