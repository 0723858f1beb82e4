package analysis

import "longpole/internal/trace"

// TeamFacts is what the coordinator needs of a rank's threads beside their cells. It is zero without teams.
type TeamFacts struct {
	// Workers counts the threads other than thread 0 that join its teams, or teams within those.
	Workers int
	// Useful is the time in scope that the workers and thread 0 spend on the program's own work during the run.
	Useful trace.Ticks
	// Explained is the time in scope in the threading runtime's regions whose waiting is known.
	Explained trace.Ticks
}
