package replay

import (
	"math/rand/v2"
	"slices"
	"testing"

	"longpole/internal/trace"
)

func TestStepsOfEveryWidthAreReadAsTheyWerePacked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ticks := func() trace.Ticks { return trace.Ticks(int64(random.Uint64()) >> random.IntN(70)) }
	var steps []step
	var packed []byte
	var writing, reading stepContext
	for range 5000 {
		s := step{code(ticks()), ticks(), ticks(), [2]trace.Ticks{ticks(), ticks()}, ticks(), trace.Lane(ticks()), int64(ticks()), ticks(), ticks(), int64(ticks())}
		steps, packed = append(steps, s), writing.pack(packed, 7, &s)
	}
	packed = slices.Grow(packed, slack)
	for _, want := range steps {
		var got step
		if reading.unpack(packed, 7, &got); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		packed, reading = packed[packed[0]:], stepContext{got.Time, got.Number}
	}
}

func BenchmarkSteps(b *testing.B) {
	s := step{Code: depend.with(1), Work: 2000, Communication: 300, Lane: 9, Flight: 1500}
	var packed []byte
	for b.Loop() {
		var writing, reading stepContext
		packed = packed[:0]
		for range 1000 {
			s.Time, s.Number = s.Time+9000, s.Number+1
			packed = writing.pack(packed, 7, &s)
		}
		for rest, got := packed, (step{}); len(rest) > 0; rest = rest[rest[0]:] {
			reading.unpack(rest, 7, &got)
		}
	}
}
