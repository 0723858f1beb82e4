package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// bundles adds up the running part's gifts with one stop and one range before they are sent. All who waited
// in a collective have such a gift for its cause, whose part would otherwise take a message from each.
type bundles struct {
	open [1 << bundleBits]bundle
	used []int
}

const bundleBits = 6

// bundle is so many gifts, or their announcements if the range is empty.
type bundle struct {
	order trace.Ticks
	inner waitRange
	count int64
	rate  analysis.Amount
}

func (sw *sweeper) bundle(order trace.Ticks, inner waitRange, rate analysis.Amount) {
	at := int(flatmap.Scatter(uint64(int64(order)+int64(inner.Lane)+inner.First)) >> (64 - bundleBits))
	b := &sw.open[at]
	if b.count == 0 {
		sw.used = append(sw.used, at)
	} else if b.order != order || b.inner != inner {
		sw.send(b)
	}
	b.order, b.inner, b.count = order, inner, b.count+1
	b.rate.Add(rate)
}

func (sw *sweeper) send(b *bundle) {
	if to := sw.shard.PartOf(b.inner.Lane); b.inner.Count == 0 {
		w := sw.exchange.Send(to, 4)
		w[0], w[1], w[2], w[3] = announcement, int64(b.order), int64(b.inner.Lane), b.count
	} else {
		w := sw.exchange.Send(to, 8)
		w[0], w[1], w[5], w[6], w[7] = gift, int64(b.order), b.count, b.rate.Whole, b.rate.Fraction
		b.inner.pack(w[2:])
	}
	*b = bundle{}
}

func (sw *sweeper) sendBundles() {
	for _, at := range sw.used {
		sw.send(&sw.open[at])
	}
	sw.used = sw.used[:0]
}
