package journal

import (
	"bytes"
	"slices"
	"testing"

	"longpole/internal/trace"
)

func TestWhichLoopsCountAsOneCall(t *testing.T) {
	const ms, test, send = 1000000, 1, 2
	poll := func(tag int) []byte {
		return fields(recordEnter, test, 0, recordAwait, worldNumber, 2, tag, tag, 1, recordTime, 300, recordLeave)
	}
	work := func(time int) []byte { return fields(recordTime, time) }
	sleep := func(time int) []byte { return fields(recordEnter, 0, 0, recordTime, time, recordLeave) }
	loop := func(turns int, parts ...[]byte) []byte { return bytes.Repeat(slices.Concat(parts...), turns) }
	napping := loop(300, poll(1), work(2000), sleep(10*ms))
	for name, c := range map[string]struct {
		records []byte
		// awaits is 0 if there is no call of 2 s.
		awaits int
	}{
		"sleeps":             {napping, 1},
		"two requests":       {loop(300, poll(1), poll(2), sleep(10*ms)), 2},
		"a null request":     {loop(300, poll(1), fields(recordEnter, test, 0, recordLeave), sleep(10*ms)), 1},
		"loses its core":     {slices.Concat(napping, work(100*ms), poll(1)), 1},
		"works":              {loop(300, work(10*ms), poll(1)), 0},
		"sends":              {loop(300, fields(recordEnter, send, 0, recordLeave), sleep(10*ms), poll(1)), 0},
		"completes requests": {loop(300, fields(recordEnter, test, 0, recordSent, 9, recordLeave), sleep(10*ms), poll(1)), 0},
		"gives up to work":   {slices.Concat(napping, work(300*ms)), 0},
		"gives up to sleep":  {slices.Concat(napping, fields(recordEnter, 0, 0), work(2000*ms)), 0},
	} {
		calls := blockOf(streamDefinitions, 0, fields(defineCall, test, "MPI_Test", defineCall, send, "MPI_Send"))
		f, err := Follow(recordingOf(t, journalOf(t, 0, 1, 0, calls, blockOf(0, 0, c.records))))
		check(t, err)
		_, err = f.Poll(trace.MaxTicks, func(trace.Rank, int, []trace.Event) {})
		check(t, err)
		call, awaits := f.Ranks()[0].Calls[0], 0
		if call.Open && f.journals[0].latest()-call.Entered > 2000*ms {
			awaits = len(call.Awaits)
		}
		if awaits != c.awaits || len(f.Warnings()) > 0 {
			t.Errorf("%s: the thread is in %+v, with warnings %v", name, call, f.Warnings())
		}
	}
}
