package flatmap

import (
	"math/rand/v2"
	"testing"
)

func TestAgreesWithBuiltInMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var m Map
	want := map[int64]int64{}
	for step := range int64(200_000) {
		// Keys that differ only in their high bits, as the analyses' do.
		key := (rng.Int64N(40)-20)<<41 | rng.Int64N(50)
		old, present := want[key]
		if !present {
			old = -1
		}
		var got int64
		switch rng.IntN(3) {
		case 0:
			got, want[key] = m.Swap(key, step), step
		case 1:
			got = m.Take(key)
			delete(want, key)
		default:
			got = m.Get(key)
		}
		if got != old || m.Len() != len(want) {
			t.Fatalf("step %d, key %d: got %d with %d keys, want %d with %d", step, key, got, m.Len(), old, len(want))
		}
		if step%50_000 == 49_999 {
			m.Clear()
			clear(want)
		}
	}
}

// BenchmarkChurn keeps eight requests open, as a halo exchange does.
func BenchmarkChurn(b *testing.B) {
	b.Run("flat", func(b *testing.B) {
		var m Map
		for key := int64(0); b.Loop(); key++ {
			m.Put(key, key)
			m.Take(key - 8)
		}
	})
	b.Run("built-in", func(b *testing.B) {
		m := map[int64]int64{}
		for key := int64(0); b.Loop(); key++ {
			m[key] = key
			_ = m[key-8]
			delete(m, key-8)
		}
	})
}
