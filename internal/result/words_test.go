package result

import "testing"

func TestReword(t *testing.T) {
	for before, want := range map[string]string{
		"Ranks wait in MPI, for the busiest rank's task.":     "Tasks wait in PVM, for the busiest task's job.",
		"/my rank 2/a.sddf has 3 ranks (rank.c:3); --ranks 1": "/my rank 2/a.sddf has 3 tasks (rank.c:3); --ranks 1",
		"tasks on rank 1": "tasks on task 1",
	} {
		s := Summary{RankWord: "task", Library: "PVM", Trace: "/my rank 2/a.sddf", Verdict: before, Waits: []Hotspot{{Place: Place{CallPath: []string{"tasks"}}}}}
		if s.Reword(); s.Verdict != want || s.Say(want) != want || (&Summary{}).Say(before) != before {
			t.Errorf("got %q, want %q", s.Verdict, want)
		}
	}
}
