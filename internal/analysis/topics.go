package analysis

import "longpole/internal/table"

// The tables between stages. "By rank" means that the rank is the table's To; the others are
// mailed to a shard, and sorted there. The numbers only need to differ.
const (
	// Written by scan.

	Timelines   table.Topic[Change] = 0 // by rank: thread 0's changes of call path
	LocalPaths  table.Topic[PathID] = 1 // by rank: the shard's number of each LocalPath
	Operations  table.Topic[Op]     = 2 // by rank
	Sends       table.Topic[Half]   = 3 // by receiving rank, from the sender
	Posts       table.Topic[Half]   = 4 // by sending rank, from the receiver
	Members     table.Topic[Member] = 5
	Edges       table.Topic[Edge]   = 6  // central, by shard
	Runs        table.Topic[Run]    = 26 // by rank: one row
	ScanCharges table.Topic[Cell]   = 7  // with the shard's numbering of call paths

	// Written by combine.

	Verdicts  table.Topic[Verdict]  = 8
	Couplings table.Topic[Coupling] = 9  // written by resolve too, for probes
	Outsiders table.Topic[int64]    = 10 // to everyone, by writing shard: see OutsiderKey

	// Written by resolve.

	Points  table.Topic[Point] = 11
	Charges table.Topic[Cell]  = 12 // written by later stages too

	// Written by link.

	Waits      table.Topic[Wait]  = 13 // central, by shard: its linked waits, by rank and then by point
	WaiterWork table.Topic[Work]  = 14 // the waiters' vectors, in the order of Waits
	CauseWork  table.Topic[Work]  = 15 // the causes' vectors, which Replies point into
	Replies    table.Topic[Reply] = 16
	Heirs      table.Topic[Heir]  = 27 // by rank and then by number
	Hops       table.Topic[Hop]   = 17 // central, by shard: its linked waits, by rank and then latest first

	// Written by stitch.

	Legs table.Topic[Leg] = 18

	// Written by weigh.

	Weights table.Topic[Weight] = 19 // in the order of Waits
	Delays  table.Topic[Work]   = 20 // each wait's delay vector, in the order of Waits
	Debts   table.Topic[Debt]   = 21 // central, by shard: latest stop first
	Covers  table.Topic[Cover]  = 22

	// Written by sweep.

	Legacies table.Topic[Legacy] = 23

	// Written by attribute.

	Segments table.Topic[Segment] = 24 // central, by shard: by rank and then by time

	// Written by tally.

	Cells table.Topic[Cell] = 25 // central, by rank

	// Packages that keep their tables to themselves number them from these.

	FirstGraphTopic     = 30 // and 31
	FirstReplayTopic    = 32
	FirstStructureTopic = 36
	FirstClockTopic     = 42
	FirstOverviewTopic  = 45
	FirstThreadTopic    = 50
	FirstProbeTopic     = 56
)
