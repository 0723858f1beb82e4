package steps

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

type waitedIn struct{ From, To, Waiting trace.Ticks }

// Wait divides the waits of the shard's lanes among the steps, and returns their sum. It goes by the run's
// steps and not each rank's own, since a rank that is early for the next step waits for the end of this one.
func Wait(s *analysis.Shard) (sum trace.Ticks) {
	steps := table.NewSpill[waitedIn](s.WS)
	rows.Each(s.In, 0, func(step *result.Step) { *steps.Add() = waitedIn{From: step.From, To: step.To} })
	var i int64
	analysis.Waits.Each(s.In, int64(s.Index), func(w *analysis.Wait) {
		if w.Metric == metric.None || !w.Metric.IsWait() {
			return
		}
		for i > 0 && steps.At(i).From > w.Start {
			i--
		}
		for ; ; i++ {
			step := steps.Edit(i)
			part := max(0, min(step.To, w.Stop())-max(step.From, w.Start))
			if step.Waiting, sum = step.Waiting+part, sum+part; step.To >= w.Stop() || i == steps.Len()-1 {
				return
			}
		}
	})
	out := waiting.StreamWriter(s.Out, s.ToCentral(), streamBytes(s))
	for i := range steps.Len() {
		*out.Add() = steps.At(i).Waiting
	}
	return sum
}

// Store writes the table of steps, once Wait has run.
func Store(s *analysis.Shard, pages result.PageWriter) error {
	out, waits := result.NewRowWriter[result.Step](pages, result.StepTable), openAbreast(s, waiting)
	rows.Each(s.In, 0, func(row *result.Step) {
		step := *row
		waits.next(func(part *trace.Ticks) { step.Waiting += *part })
		out.Add(step)
	})
	return out.Close()
}

// abreast reads a stream of each shard, all of the same length.
type abreast[T any] struct {
	sources []table.Source[T]
	unread  [][]T
}

func openAbreast[T any](s *analysis.Shard, topic table.Topic[T]) *abreast[T] {
	a := &abreast[T]{unread: make([][]T, s.Count)}
	for shard := range s.Count {
		a.sources = append(a.sources, topic.Stream(s.In, int64(shard), streamBytes(s)))
	}
	return a
}

// next visits the next row of each.
func (a *abreast[T]) next(visit func(*T)) {
	for shard, source := range a.sources {
		if len(a.unread[shard]) == 0 {
			a.unread[shard] = source()
		}
		visit(&a.unread[shard][0])
		a.unread[shard] = a.unread[shard][1:]
	}
}
