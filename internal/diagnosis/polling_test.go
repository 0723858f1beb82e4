package diagnosis_test

import (
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/trace"
)

// oversleeps has rank 0 send at 12, and rank 1 notice that at 100.
func oversleeps(a *otf2write.Archive) {
	send, test := a.AddRegion(otf2write.Call("MPI_Send")), a.AddRegion(otf2write.Call("MPI_Test"))
	main, sleep := a.AddRegion(otf2write.Function("main", "main.c", 1)), a.AddRegion(otf2write.Function("sleep", "", 0))
	for rank := range trace.Rank(2) {
		out := a.Stream(rank, 0)
		out.Write(&trace.Event{Kind: trace.Enter, Region: main})
		call, record := send, trace.Event{Time: 12, Kind: trace.Send, Peer: 1, Bytes: 8}
		if rank == 1 {
			visit(out, test, 0, 0)
			visit(out, sleep, 0, 100)
			call, record = test, trace.Event{Time: 100, Kind: trace.Receive, Bytes: 8}
		}
		out.Write(&trace.Event{Time: record.Time, Kind: trace.Enter, Region: call})
		out.Write(&record)
		out.Write(&trace.Event{Time: record.Time, Kind: trace.Leave, Region: main})
	}
}

func TestALoopThatSleepsTooLong(t *testing.T) {
	s := run(t, job.NewRequest(onPaper(t, 2, 1, oversleeps)))
	if len(s.Findings) == 0 || s.Findings[0].Kind != "slow-polling" || s.Findings[0].Gain != 88 {
		t.Errorf("the findings are %+v, want slow-polling first, with a gain of 88", s.Findings)
	}
	expectNo(t, s, "time-in-mpi")
}
