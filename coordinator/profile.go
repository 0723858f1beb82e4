package coordinator

import (
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/scan"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// writeSizes stores the sizes of the transfers in the job's phase, and the communicators that they name.
func (r *run) writeSizes(s *analysis.Shard, pages result.PageWriter) error {
	out, named := result.NewRowWriter[result.Sizes](pages, result.SizeTable), map[int64]bool{}
	for shard := range s.Count {
		paths := r.PathsOf(shard)
		scan.Sizes.Each(s.In, int64(shard), func(row *result.Sizes) {
			stored := *row
			if stored.Path = int64(paths[row.Path]); !s.InPhase[stored.Path] {
				return
			}
			if uint64(row.Comm) < uint64(len(r.Defs.Comms)) && !r.Defs.Comms[row.Comm].StandIn {
				named[row.Comm] = true
			} else {
				stored.Comm = int64(trace.NoComm)
			}
			out.Add(stored)
		})
	}
	if err := out.Close(); err != nil {
		return err
	}
	var comms []result.Communicator
	for _, id := range slices.Sorted(maps.Keys(named)) {
		comm := result.Communicator{ID: id, Name: r.Defs.Comms[id].Name}
		if group := r.Defs.Comms[id].Everyone(); group != trace.NoGroup {
			comm.Ranks = len(r.Defs.Groups[group].Members)
		}
		comms = append(comms, comm)
	}
	return result.WriteCommunicators(pages, comms)
}

func writeMemory(pages result.PageWriter, p *profile.Profile) error {
	out := result.NewRowWriter[result.RankMemory](pages, result.MemoryTable)
	for _, rank := range p.PeakMemory() {
		out.Add(rank)
	}
	return out.Close()
}
