package timeline_test

import (
	"slices"
	"testing"

	"longpole/internal/testing/sim"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

func TestAViewHasEveryMessageThatCrossesIt(t *testing.T) {
	// Each rank's message to the third next lies unread while that works, and the ends fill several blocks.
	const ranks = 6
	path := record(t, ranks, func(r *sim.Rank) {
		for i := range 5000 {
			r.Isend(sim.Message{Peer: (r.ID() + 3) % ranks, Tag: i % 2, Bytes: int64(1 + i%100)})
			r.Work(work, ms)
			r.Irecv(sim.Message{Peer: (r.ID() + 3) % ranks, Tag: i % 2})
			r.Waitall()
		}
	})
	j, source := open(t, path, 2), reader(t, path)
	whole := must(j.Excerpt(t.Context(), source, timeline.Window{To: j.Layout.Last + 1, Ranks: []trace.Rank{0, 1, 2, 3, 4, 5}}, 1<<20)).Messages
	for _, step := range []int{0, 2047, 2048, 4095, 4096, 4999} {
		from := whole[ranks*step].Sent + ms/2
		f := must(j.Draw(t.Context(), source, timeline.View{From: from, To: from + ms/10, First: 1, Last: 1, Messages: true}))
		want := slices.DeleteFunc(slices.Clone(whole[ranks*step:][:ranks]), func(m timeline.Message) bool { return min(m.From, m.To) > 1 })
		if len(want) != 4 || !slices.Equal(f.Messages, want) {
			t.Errorf("step %d has the messages %+v, want %+v", step, f.Messages, want)
		}
	}

	sent := whole[ranks*2048+1]
	f := must(j.Draw(t.Context(), source, timeline.View{From: sent.Sent - ms/10, To: sent.Sent + 3*ms/2, First: 1, Last: 1}))
	var got []string
	for _, c := range f.Calls {
		for _, e := range f.Transfers {
			if e.Enter == c.Enter && e.Peer == 4 && e.Bytes == sent.Bytes && j.Tree[c.Path].Traits.Has(trace.Communication) {
				got = append(got, j.Tree[c.Path].Name)
			}
		}
	}
	if want := []string{"MPI_Isend", "MPI_Irecv", "MPI_Waitall", "MPI_Waitall"}; !slices.Equal(got, want) {
		t.Errorf("the step's messages are in %q, want %q", got, want)
	}
}

func TestOnlySomePeersOfAMasterAreRead(t *testing.T) {
	const ranks = 200
	path := record(t, ranks, func(r *sim.Rank) {
		for peer := 1; peer < ranks && r.ID() == 0; peer++ {
			r.Send(sim.Message{Peer: peer, Bytes: 8})
		}
		if r.ID() > 0 {
			r.Recv(sim.Message{})
		}
	})
	j := open(t, path, 1)
	f := must(j.Draw(t.Context(), reader(t, path), timeline.View{To: j.Layout.Last, Messages: true}))
	whole := 0
	for _, m := range f.Messages {
		if m.NoSend || m.Unmatched {
			t.Errorf("%+v is taken to lack its match", m)
		} else if !m.NoReceive {
			whole++
		}
	}
	if len(f.Messages) != ranks-1 || whole != 128 {
		t.Errorf("of %d messages, %d have both ends", len(f.Messages), whole)
	}
}
