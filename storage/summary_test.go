package storage

import (
	"testing"

	"longpole/internal/result"
)

func TestHeadlineLeavesOutTheRanksOfTeams(t *testing.T) {
	full := &result.Summary{Teams: &result.Teams{Threads: 6, Losses: []result.Hotspot{{Ranks: []int{0, 1, 2}}}}}
	if short := headline(full); short.Teams.Threads != 6 || short.Teams.Losses[0].Ranks != nil || len(full.Teams.Losses[0].Ranks) != 3 {
		t.Errorf("the headline has %+v, and the summary %+v", short.Teams, full.Teams)
	}
}
