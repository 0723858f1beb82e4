package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// bundles adds up the running part's gifts with one stop and one range, before they are sent and again when they have
// come. All who waited in a collective have such a gift for its cause, whose part would otherwise have work for each.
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

func (p *sweepPart) bundle(gifts bundle) {
	at := int(flatmap.Scatter(uint64(int64(gifts.order)+int64(gifts.inner.Lane)+gifts.inner.First)) >> (64 - bundleBits))
	b := &p.open[at]
	if b.count == 0 {
		p.used = append(p.used, at)
	} else if b.order != gifts.order || b.inner != gifts.inner {
		p.deliver(b)
	}
	b.order, b.inner, b.count = gifts.order, gifts.inner, b.count+gifts.count
	b.rate.Add(gifts.rate)
}

func (p *sweepPart) deliver(b *bundle) {
	switch to := p.shard.PartOf(b.inner.Lane); {
	case b.inner.Count == 0:
		w := p.exchange.Send(to, 4)
		w[0], w[1], w[2], w[3] = announcement, int64(b.order), int64(b.inner.Lane), b.count
	case to == p.index:
		p.receiveGifts(b.order, b.inner, int32(b.count), b.rate)
	default:
		w := p.exchange.Send(to, 8)
		w[0], w[1], w[5], w[6], w[7] = gift, int64(b.order), b.count, b.rate.Whole, b.rate.Fraction
		b.inner.pack(w[2:])
	}
	*b = bundle{}
}

func (p *sweepPart) deliverBundles() {
	for _, at := range p.used {
		p.deliver(&p.open[at])
	}
	p.used = p.used[:0]
}
