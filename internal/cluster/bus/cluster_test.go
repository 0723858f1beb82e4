package bus

import (
	"testing"
	"time"

	"longpole/internal/cluster/machine"
)

func TestTheLeastWorkerBoundsAJobsBudget(t *testing.T) {
	now := time.Now()
	s := &shared{silence: time.Hour, present: map[string]Presence{
		"large":     {Slots: 8, Memory: 8 << 30, heard: now},
		"small":     {Slots: 2, Memory: 512 << 20, heard: now},
		"unlimited": {Slots: 1, heard: now},
		"leaving":   {Memory: 256 << 20, heard: now},
	}}
	workers := s.capacity().Budget
	for coordinator, want := range map[machine.Budget]int64{{}: 512 << 20, machine.Share(4<<30, 4, 0): 512 << 20, machine.Share(300<<20, 4, 0): 300 << 20} {
		if got := coordinator.Lesser(workers).Memory(); got != want {
			t.Errorf("the budget is %d MiB, want %d", got>>20, want>>20)
		}
	}
}
