// Package usermetric measures a run with the metrics that a user defines in a file.
// docs/own-metrics.md describes the file. The package knows nothing of stages, shards or formats.
//
// # The three parts
//
// [Parse] checks a file's text and compiles it to a [File]: a graph of operations whose leaves are
// sources, such as "bytes sent inside solve, per iteration". [File.Check] then looks for its names
// in a run's definitions. Both return an [*Error] with the line and a suggestion.
//
// A [Meter], made by a [Binding], follows one rank. It is fed events and waits a piece at a time, and
// emits a [Cell] for each source and step. Cells are partial values: any number may name the same
// source, step and rank, and they merge. Meters share nothing but caches, so ranks can be measured
// in any process and order.
//
// [File.Evaluate] reads all ranks' cells in the order of their steps, once or a few times, and holds
// one step at a time. It works through ranks in ascending order, so its result does not depend on
// who measured which rank.
//
// # While a program runs
//
// A [Monitor] holds a Meter for each rank and evaluates steps as they complete:
//
//	m := usermetric.NewMonitor(run)    // before the first event, even with no file yet
//	err := m.Load(text)                // at any time, to add, change or remove metrics
//	for each window {
//		m.Events(rank, stream, batch)  // the window's events, read with trace.WithSamples
//		m.Span(rank, span)             // its waits, and its pieces of the critical path
//		m.Advance()
//		show(m.Results())              // an alert is news when its Fired has grown
//	}
//	m.Finish()
//
// The cost of a window does not grow with the length of the run.
package usermetric
