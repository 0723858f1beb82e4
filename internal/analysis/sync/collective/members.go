package collective

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Kind is what the scan does with collectives.
var Kind = scan.Kind{
	Events: []trace.Kind{trace.CollectiveEnd, trace.CollectiveStart, trace.CollectiveDone},
	Writes: table.Topics{analysis.Members},
	New: func(e *scan.Env) scan.Unit {
		return &mailer{Env: e, members: analysis.Members.BucketMailer(e.Shard.Out, e.Shard.Index)}
	},
}

// mailer numbers a rank's collectives, and sends each to the shard that combines its instance.
type mailer struct {
	*scan.Env
	members *table.Mailer[analysis.Member]
	// counts has the number of collectives so far, by analysis.FirstInstance.
	counts flatmap.Map
}

func (m *mailer) Operation(r *scan.Record, key analysis.RecordKey) {
	// Score-P makes and frees the first communicators in the calls that start and end the run, which are collectives already.
	onHandle := r.Collective.OnHandle()
	if onHandle && (m.Shard.Classic || m.Paths.Region(analysis.LocalPath(r.Path)).Traits.Has(trace.Init|trace.Finalize)) {
		return
	}
	comm, deferred := r.Channel.Comm(), r.Flags.Has(analysis.Deferred)
	series := analysis.FirstInstance(comm, deferred, r.Collective)
	count := max(0, m.counts.Get(int64(series)))
	if count == 0 && !m.belongsTo(comm) {
		return
	}
	m.counts.Put(int64(series), count+1)
	if comm < analysis.InitComm && m.Shard.Defs.Comms[comm].Numbered {
		count = int64(r.Request)
	}
	begin, end := r.OtherEnd, r.Time
	if deferred {
		begin, end = end, begin
	}
	instance := series + analysis.Instance(count)
	row := m.members.Add(instance.Bucket(m.Shard.Layout))
	row.Instance, row.Rank, row.Thread, row.Number, row.Call = instance, m.Rank, int64(r.Thread), key.Number(), r.Call
	row.Begin, row.End, row.Path = begin-r.Enter, end-r.Enter, m.Paths.ID(analysis.LocalPath(r.Path))
	row.Operation, row.Root, row.Sent, row.Received = int64(r.Collective), trace.Rank(r.Peer), r.Bytes, r.Received
}

// belongsTo reports whether the rank is a member of a communicator whose collectives are analysed.
func (m *mailer) belongsTo(comm trace.CommID) bool {
	if comm >= analysis.InitComm {
		return true
	}
	defs := m.Shard.Defs
	if comm == trace.NoComm || defs.Comms[comm].Everyone() == trace.NoGroup || m.Shard.Classic && defs.Comms[comm].IsInter() {
		return false
	}
	_, member := defs.Groups[defs.Comms[comm].Everyone()].Position(m.Rank)
	return member
}

func (m *mailer) EndRank() { m.counts.Clear() }
