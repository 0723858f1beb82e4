package analysis

import (
	"testing"

	"longpole/internal/result"
)

func TestPackersShareTheRanksInWholeRows(t *testing.T) {
	for _, c := range []struct{ ranks, shards int }{{1, 1}, {7, 3}, {12, 12}, {1025, 2}, {1025, 1025}, {5000, 63}, {65537, 256}} {
		layout, row := &Layout{Count: c.shards, ShardOf: make([]int32, c.ranks)}, int64(result.RanksInRow(c.ranks))
		var next int64
		for task := range c.shards {
			first, end := (&Shard{Layout: layout, Index: task}).Packed()
			if first != next || first < end && (first%row != 0 || task >= maxPackers || layout.Packer(first) != task || layout.Packer(end-1) != task) {
				t.Fatalf("%+v: task %d packs ranks %d to %d, after %d", c, task, first, end, next)
			}
			next = end
		}
		if next != int64(c.ranks) {
			t.Errorf("%+v: only %d ranks are packed", c, next)
		}
	}
}
