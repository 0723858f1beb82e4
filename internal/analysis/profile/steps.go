package profile

import "longpole/internal/metric"

// ShareOutsideSteps is the share of some call paths' own time, over all ranks and threads, that lies before a rank's
// first step or after its last. List a function's callees too for its whole time. It is 0 if no main loop was found,
// and so never makes work look like a one-off without evidence. It reads no cells.
func (p *Profile) ShareOutsideSteps(paths ...int) float64 {
	if p.OutsideSteps == nil {
		return 0
	}
	var outside, all float64
	for _, path := range paths {
		outside, all = outside+p.OutsideSteps[path], all+p.At(metric.Time, path).Sum
	}
	return min(1, Ratio(outside, all))
}
