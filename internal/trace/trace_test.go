package trace

import "testing"

func TestLanes(t *testing.T) {
	l := NewLanes([]Process{{Threads: 2}, {Threads: 1}, {Threads: 3}})
	if l.Count() != 6 || l.Main(2) != 3 || l.Threads(0) != 2 || l.Rank(2) != 1 || l.Rank(5) != 2 || l.Thread(5) != 2 {
		t.Errorf("the lanes are %+v", l)
	}
}

func TestLeaveClosesTheInnermostOfItsRegion(t *testing.T) {
	var s Stack[string]
	s.Reset("outside")
	for _, region := range []RegionID{7, 8, 7, 9} {
		s.Enter(region, "")
	}
	for region, want := range map[RegionID]int{9: 1, 7: 2, 8: 3, 5: 0} {
		if got := s.Closes(region); got != want {
			t.Errorf("leaving %d closes %d regions, want %d", region, got, want)
		}
	}
}

func TestRequests(t *testing.T) {
	var r Requests[string]
	r.Start(SendStart, 1, "abandoned")
	if r.Start(ReceivePost, 1, "receive") == r.Start(SendStart, 2, "send") {
		t.Error("two pending requests share a slot")
	}
	r.Start(CollectiveStart, 3, "collective")
	for _, c := range []struct {
		kind   Kind
		id     uint64
		value  string
		ending Ending
	}{
		{ReceiveDone, 1, "receive", Completed}, {ReceiveDone, 1, "", Stray}, {Cancel, 2, "send", Cancelled}, {SendDone, 3, "", Stray},
	} {
		if value, _, ending := r.End(c.kind, c.id); value != c.value || ending != c.ending {
			t.Errorf("%+v gave %q and %d", c, value, ending)
		}
	}
	if r.Len() != 0 {
		t.Errorf("%d requests are pending", r.Len())
	}
}
