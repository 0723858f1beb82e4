package result

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"math/bits"

	"longpole/internal/trace"
)

// Transfer says how data moved.
type Transfer int64

// The transfers. Jobs store these numbers.
const (
	Sent     Transfer = 0
	Received Transfer = 1
	// Collective is a rank's part in one, and Met such a part without data, as in a barrier.
	Collective Transfer = 2
	Met        Transfer = 3
	// Put and Got are one-sided.
	Put Transfer = 4
	Got Transfer = 5
	// Read and Written are of files.
	Read    Transfer = 6
	Written Transfer = 7
	// Transfers exceeds them all.
	Transfers = 8
)

// SizeClass is 0 for no bytes, and otherwise n for the sizes from 2^(n-1) up to 2^n - 1.
func SizeClass(bytes int64) int { return bits.Len64(uint64(bytes)) }

// Sizes sums up a shard's transfers of one kind and SizeClass, at one call path and on one communicator. Several rows may share all those.
type Sizes struct {
	Shard, Path int64
	// Comm is a trace.CommID, or trace.NoComm.
	Comm     int64
	Transfer Transfer
	// Bytes is the sum of Count sizes from Least to Most.
	Count, Bytes, Least, Most int64
}

// SizeTable holds Sizes, by shard.
const SizeTable = "sizes"

// Communicator describes one that a job's Sizes name.
type Communicator struct {
	ID int64
	// Name may be empty.
	Name string
	// Ranks counts its members, those of both groups if it has two. It is 0 for one with a single member, or unknown ones.
	Ranks int
}

const communicatorTable = "communicators"

// WriteCommunicators stores a page even for none, which tells the job from those that have no Sizes.
func WriteCommunicators(w PageWriter, comms []Communicator) error {
	for first := 0; first == 0 || first < len(comms); first += rowsPerPage {
		var page bytes.Buffer
		if err := gob.NewEncoder(&page).Encode(comms[first:min(len(comms), first+rowsPerPage)]); err != nil {
			return err
		}
		if err := w.PutPage(communicatorTable, PageKey(int64(first), 0), page.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// ReadCommunicators loads them by their ids. It gives nil for a job that was stored without Sizes.
func ReadCommunicators(r PageReader) (byID map[int64]Communicator, err error) {
	err = r.Pages(communicatorTable, func(_, page []byte) error {
		var part []Communicator
		if err := gob.NewDecoder(bytes.NewReader(page)).Decode(&part); err != nil {
			return fmt.Errorf("reading the communicators: %w", err)
		}
		if byID == nil {
			byID = map[int64]Communicator{}
		}
		for _, c := range part {
			byID[c.ID] = c
		}
		return nil
	})
	return byID, err
}

// RankMemory is the most bytes that a rank had resident.
type RankMemory struct {
	Rank trace.Rank
	Peak int64
}

// MemoryTable holds RankMemory, by rank, for those that were measured.
const MemoryTable = "memory"

// PeakMemory sums up RankMemory, in bytes.
type PeakMemory struct {
	// Ranks counts those that were measured.
	Ranks    int   `json:"ranks"`
	Least    int64 `json:"least"`
	Mean     int64 `json:"mean"`
	Most     int64 `json:"most"`
	MostRank int   `json:"most_rank"`
	Sum      int64 `json:"sum"`
}

// SumUpMemory is nil for no ranks. They must ascend.
func SumUpMemory(ranks []RankMemory) *PeakMemory {
	if len(ranks) == 0 {
		return nil
	}
	m := &PeakMemory{Ranks: len(ranks), Least: ranks[0].Peak}
	for _, r := range ranks {
		if m.Least, m.Sum = min(m.Least, r.Peak), m.Sum+r.Peak; r.Peak > m.Most {
			m.Most, m.MostRank = r.Peak, int(r.Rank)
		}
	}
	m.Mean = m.Sum / int64(len(ranks))
	return m
}

// UsefulCounts has what the processors' counters counted in a run's useful time, over all its cores.
type UsefulCounts struct {
	Cycles       Counted `json:"cycles"`
	Instructions Counted `json:"instructions"`
}

// Counted is a counter's part in UsefulCounts.
type Counted struct {
	Count float64 `json:"count"`
	// Coverage is the share of the useful time that lies between two of its readings.
	Coverage float64 `json:"coverage"`
}
