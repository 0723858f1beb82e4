package table

import (
	"math/rand/v2"
	"testing"
)

func TestDiskMapGivesBackEachRecordOnceAndUsesItsFileAgain(t *testing.T) {
	err := Run(t.Context(), t.TempDir(), 1<<20, func(ws *Workspace) error {
		const keys = 20 * groupSize
		m, want, random, got := NewDiskMap(ws, 3), map[int64]int64{}, rand.New(rand.NewPCG(1, 2)), make([]int64, 3)
		for round := range int64(5) {
			first := round << 40
			for i := range 4 * keys {
				key := first + random.Int64N(keys)
				if i < keys {
					key = first + int64(i)
				}
				value, held := want[key]
				if found := m.Take(key, got); found != held || held && (got[0] != key || got[1] != 0 || got[2] != value) {
					t.Fatalf("key %d is there: %t, with %v; want %t, with %d", key, found, got, held, value)
				}
				if delete(want, key); !held {
					record := m.Add(key)
					want[key] = random.Int64()
					record[0], record[2] = key, want[key]
				}
			}
			for key := range want {
				m.Take(key, got)
			}
			clear(want)
		}
		if len(m.groups) > 0 || m.stretches != keys/groupSize {
			t.Errorf("%d groups are left, in %d stretches", len(m.groups), m.stretches)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
