package diagnosis

import (
	"regexp"
	"slices"

	"longpole/internal/metric"
)

// oneOffCosts are known by their functions, with all that those call.
var oneOffCosts = []struct {
	function   *regexp.Regexp
	what, cure string
}{
	{
		regexp.MustCompile(`(?i)^[ds]?fftw[flq]?_(mpi_)?(plan_|mkapiplan|measure_execution_time)|^(cu|hip|roc)fft\w*(MakePlan|Plan[123M]|plan_create)`), "FFT planning",
		"Plan once and keep the plans, save FFTW's wisdom for the next run, or plan with FFTW_ESTIMATE.",
	},
	{
		regexp.MustCompile(`^(cuInit|cuDevicePrimaryCtxRetain|cuCtxCreate\w*|cuModuleLoad\w*|cuLibraryLoad\w*|cudaInitDevice|hipInit|hipCtxCreate|hipModuleLoad\w*)$`), "the GPU runtime's start-up",
		"Start the device while the input is being read, keep its driver loaded between runs, and build for its architecture so that nothing is compiled at run time.",
	},
	{
		regexp.MustCompile(`^(pvm_spawn|pvmfspawn_?|MPI_Comm_spawn\w*)$`), "the starting of processes",
		"Start them all in one call, or keep them for more of the work.",
	},
}

// markOneOff says so if a finding's time does not grow with the run. How the steps' work is divided is then no help.
func (s *study) markOneOff(f *finding) {
	paths := f.paths
	if len(paths) == 0 && s.isExchange(f.path) {
		paths = []int{f.path}
	}
	if len(paths) == 0 || f.Kind == "hang" {
		return
	}
	why, cure := s.knownOneOff(paths)
	if why == "" {
		if s.summary.Steps == nil || s.ShareOutsideSteps(paths...) < nearlyAll || s.belongsToStep(f.path) {
			return
		}
		why = "It lies before the first step or after the last, so it counts for less in a run with more steps."
		if f.Kind == "load-imbalance" || f.Kind == "moving-imbalance" {
			cure = "Shorten it, keep its result for the next run, or leave it if real runs are much longer."
		}
	}
	f.OneOff, f.Title, f.Evidence = true, f.Title+" (a one-off cost)", sentences(f.Evidence, why)
	if cure != "" {
		f.Advice = cure
	}
}

// knownOneOff is empty unless one row has most of the time of some call paths.
func (s *study) knownOneOff(paths []int) (why, cure string) {
	const mostRemembered = 1 << 14
	for _, cost := range oneOffCosts {
		under, matches := make([]bool, len(s.Tree)), map[string]bool{}
		for path := 1; path < len(s.Tree); path++ {
			name := s.Tree[path].Name
			if _, known := matches[name]; !known {
				if len(matches) == mostRemembered {
					clear(matches)
				}
				matches[name] = cost.function.MatchString(name)
			}
			under[path] = under[s.Tree[path].Parent] || matches[name]
		}
		own := filter(paths, func(path int) bool { return under[path] })
		// A program may also plan or spawn in every step.
		if 2*s.Over(own, metric.Time) > s.Over(paths, metric.Time) && (s.summary.Steps == nil || !s.inSteps(own)) {
			return "Most of that is " + cost.what + ", which is paid once however long the run.", cost.cure
		}
	}
	return "", ""
}

// inSteps reports whether call paths run in the steps, and not only in the first few.
func (s *study) inSteps(paths []int) bool {
	return s.ShareOutsideSteps(paths...) < fairPart && slices.ContainsFunc(paths, func(path int) bool {
		return 2*s.visits(path) >= s.summary.Steps.Count
	})
}
