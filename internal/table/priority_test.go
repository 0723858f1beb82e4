package table

import (
	"math/rand/v2"
	"testing"
)

func TestAPriorityQueueSpillsAndKeepsItsOrder(t *testing.T) {
	type row struct{ key, twice int64 }
	err := Run(t.Context(), t.TempDir(), 1, func(ws *Workspace) error {
		q, random := NewPriorityQueue[row](ws), rand.New(rand.NewPCG(1, 2))
		var want Heap[struct{}]
		for _, pushes := range []int{9, 1, 7, 0} {
			for i := 0; i < 30_000 || pushes == 0 && len(want) > 0; i++ {
				if key := random.Int64N(1 << 20); random.IntN(10) < pushes {
					q.Push(&row{key, 2 * key})
					want.Push(key, 0, struct{}{})
				} else if len(want) > 0 {
					if got, key := *q.Peek(), want.Pop().Key; got != (row{key, 2 * key}) {
						t.Fatalf("the least is %v, want %d", got, key)
					}
					q.Pop()
				}
			}
		}
		if q.Peek() != nil || q.spilled.file == nil || len(q.rows) > RowsInShare[row](ws) {
			t.Errorf("%v is left, the file is %v, and %d rows were held", q.Peek(), q.spilled.file, len(q.rows))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
