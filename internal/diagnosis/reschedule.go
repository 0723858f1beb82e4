package diagnosis

import (
	"math"

	"longpole/internal/analysis/farm"
	"longpole/internal/metric"
)

// rescheduled holds what scheduling a farm's tasks anew would gain. A replay cannot tell, as it keeps each task on its worker.
type rescheduled struct {
	// freeGain comes from giving each task to the first free worker. The others come on top of it.
	freeGain float64
	// evenGain comes from making the tasks equal, and masterGain from a master that is faster times as fast.
	evenGain, masterGain float64
	faster               int
}

// reschedule runs only if the master, the longest task or the order in which the master listens can matter.
func (s *study) reschedule(lab Lab) error {
	if s.Farm == nil || s.runtime == 0 {
		return nil
	}
	all, workers := s.Farm.Total(), len(s.Farm.Workers)
	tails := s.rounds() * (s.Defs.Seconds(all.Longest) - s.meanTask())
	if max(tails, s.Defs.Seconds(s.Farm.Busiest().Busy), s.Sum(metric.LateSenderWrongOrder)) < s.least {
		return nil
	}
	const mostFaster = 100
	faster := mostFaster
	if s.meanTask() > 0 {
		faster = int(min(mostFaster, max(2, math.Ceil(s.workersEach()*s.masterPerTask()/s.meanTask()))))
	}
	variants := []farm.Variant{{Workers: workers}, {Workers: workers, Even: true}, {Workers: workers, Faster: faster}}
	answer, err := lab.Schedule(&farm.Question{Pools: s.Farm.Pools(), Variants: variants})
	if err != nil {
		return err
	}
	gain := func(variant int) float64 {
		return min(s.farmTime(), s.Defs.Seconds(answer.Spans[0])) - s.Defs.Seconds(answer.Spans[variant])
	}
	s.rescheduled = rescheduled{freeGain: s.farmTime() - s.Defs.Seconds(answer.Spans[0]), evenGain: gain(1), masterGain: gain(2), faster: faster}
	return nil
}

// masterPerTask is the busiest master's time for each of its tasks.
func (s *study) masterPerTask() float64 {
	master := s.Farm.Busiest()
	return s.Defs.Seconds(master.Busy) / float64(s.Farm.Handed[master.Rank].Tasks)
}

func (s *study) workersEach() float64 {
	return float64(len(s.Farm.Workers)) / float64(len(s.Farm.Pools()))
}

// rounds is how often the farm runs dry, as all its workers meet in a collective or end.
func (s *study) rounds() float64 {
	return 1 + float64(s.Farm.Total().Collectives)/float64(len(s.Farm.Workers))
}
