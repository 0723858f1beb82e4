package coordinator

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/steps"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
	"longpole/internal/view/lanes"
)

// commit streams the tables into the store, and the summary after them.
func (r *run) commit(ctx context.Context, p *profile.Profile) error {
	r.summary.Stages = r.Costs()
	return r.config.Commit(ctx, r.summary, func(pages result.PageWriter) error {
		defer func() { r.summary.Stages = r.Costs() }()
		return r.Timed(&pipeline.Commit, func() error {
			return r.Central(ctx, &pipeline.Commit, func(s *analysis.Shard) error { return r.writeTables(s, p, pages) })
		})
	})
}

// writeTables copies the pages that tasks have built, and adds the small tables.
func (r *run) writeTables(s *analysis.Shard, p *profile.Profile, pages result.PageWriter) error {
	analysis.CopyPages(s, pages)
	table.Check(result.WriteCallTree(pages, p.Tree))
	table.Check(result.WriteShifts(pages, r.Shifts))
	table.Check(result.WriteCommunicators(pages, r.communicators()))
	if r.summary.LeavesOutSends() {
		table.Check(result.MarkReceived(pages))
	}
	table.Check(writeMemory(pages, p))
	if r.summary.Steps != nil {
		table.Check(steps.Store(s, pages))
	}
	table.Check(result.WriteSystem(pages, r.Defs))
	table.Check(lanes.Write(pages, r.Defs.Processes))
	table.Check(overview.Store(s, overview.Plan(r.RankInfos, r.ShardOf), pages))
	return p.Store(pages)
}

func (r *run) communicators() (comms []result.Communicator) {
	for _, id := range r.Comms {
		comm := result.Communicator{ID: int64(id), Name: r.Defs.Comms[id].Name}
		if group := r.Defs.Comms[id].Everyone(); group != trace.NoGroup {
			comm.Ranks = len(r.Defs.Groups[group].Members)
		}
		comms = append(comms, comm)
	}
	return comms
}

func writeMemory(pages result.PageWriter, p *profile.Profile) error {
	out := result.NewRowWriter[result.RankMemory](pages, result.MemoryTable)
	for _, rank := range p.PeakMemory() {
		out.Add(rank)
	}
	return out.Close()
}
