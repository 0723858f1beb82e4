package profile

import (
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// HasGPUs reports whether the trace has work of any GPU.
func (p *Profile) HasGPUs() bool { return p.run.gpus > 0 }

// GPUs describes the run's, or is nil without any.
func (p *Profile) GPUs() *result.GPUs {
	if !p.HasGPUs() {
		return nil
	}
	g := &result.GPUs{Count: p.run.gpus}
	for rank := range p.RankInfos {
		for _, queue := range p.Defs.Processes[rank].Queues {
			if queue.Device != trace.OnHost {
				g.Streams++
			}
		}
	}
	communicates := p.Tree.InCommunication()
	p.EachOf([]metric.ID{metric.CriticalPath}, func(_ metric.ID, c result.Cell) {
		switch kind := p.Tree[c.Path].Paradigm; {
		case communicates[c.Path]:
			g.Path.Transfer += c.Value
		case kind == trace.Kernel:
			g.Path.Compute += c.Value
		case kind == trace.Copy:
			g.Path.Copy += c.Value
		case p.OnStream(c.Rank, c.Thread):
			g.Path.Latency += c.Value
		default:
			g.Path.Host += c.Value
		}
	})
	return g
}

// OnStream reports whether a thread is a GPU's stream.
func (p *Profile) OnStream(rank, thread int64) bool {
	queue := p.Defs.Processes[rank].Queue(int(thread))
	return queue != nil && queue.Device != trace.OnHost
}
