package replay

import "longpole/internal/trace"

// A lane's clock in a variant is its base, which all variants share, plus the variant's own lead. Most steps move
// only the base, so only a dependency costs time in proportion to the variants.
//
// A node holds whole times, and takes only their maxima. So it does not matter in which order contributions
// arrive, though these are floats: all that is rounded is a lane's own work, in the order of its program.

// base is time that passes in all variants. Those with an ideal network leave out communication.
type base struct{ work, communication float64 }

func (b base) plus(work, communication trace.Ticks) base {
	return base{b.work + float64(work), b.communication + float64(communication)}
}

// in is the time in a variant that keeps a share of communication.
func (b base) in(keep float64) float64 { return b.work + b.communication*keep }

// readClock writes a clock's time in each variant.
func readClock(times, leads, keep []float64, at base) {
	leads, keep = leads[:len(times)], keep[:len(times)]
	for l := range times {
		times[l] = leads[l] + at.in(keep[l])
	}
}

// catchUp raises each lead to a node's time plus gap.
func catchUp(leads, times, keep []float64, gap base) {
	times, keep = times[:len(leads)], keep[:len(leads)]
	for l, lead := range leads {
		leads[l] = max(lead, times[l]+gap.in(keep[l]))
	}
}
