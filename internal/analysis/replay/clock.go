package replay

import "longpole/internal/trace"

// clock is a time in each variant: what all variants share, plus the variant's own lead. Most steps move
// only the shared part, so only a dependency costs time in proportion to the variants.
type clock struct {
	*base
	leads []float64
}

// base is time that passes in all variants. Those with an ideal network leave out communication.
type base struct{ work, communication float64 }

func (b base) plus(work, communication trace.Ticks) base {
	return base{b.work + float64(work), b.communication + float64(communication)}
}

func (b base) less(other base) base {
	return base{b.work - other.work, b.communication - other.communication}
}

// in is the time in a variant that keeps a share of communication.
func (b base) in(keep float64) float64 { return b.work + b.communication*keep }

// catchUp raises each lead to the other clock's, whose base is ahead by gap.
func catchUp(leads, others, keep []float64, gap base) {
	others, keep = others[:len(leads)], keep[:len(leads)]
	for l, lead := range leads {
		leads[l] = max(lead, others[l]+gap.in(keep[l]))
	}
}
