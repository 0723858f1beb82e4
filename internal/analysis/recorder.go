package analysis

import (
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Recorder takes what a kind of synchronisation has found, and sends it to the analyses, which know no kind.
// Flush it at the end. Call paths are in the numbering of their lanes' own shards.
type Recorder struct {
	*Ledger
	points       *table.Mailer[Point]
	dependencies *table.Mailer[Dependency]
	// sharedCause has, by shard, the last cause of a Shared wait there.
	sharedCause flatmap.Map
}

// RecorderWrites is the topics that a Recorder writes.
var RecorderWrites = table.Topics{ShardCharges, Points, MailedDependencies}

// NewRecorder returns a recorder for the lanes of any shard.
func NewRecorder(s *Shard) *Recorder {
	return &Recorder{Ledger: NewLedger(s, ShardCharges), points: Points.BucketMailer(s.Out, s.Index), dependencies: MailedDependencies.BucketMailer(s.Out, s.Index)}
}

// Depend gives an operation its part in a node. The caller adds any times, size and node to feed.
func (r *Recorder) Depend(op, node RecordKey, role Role) *Dependency {
	d := r.dependencies.Add(r.shard.Bucket(op.Lane()))
	d.Order, d.Lane, d.Number, d.Role = KeyOf(r.mainOf(op.Lane()), op.Number()), node.Lane(), node.Number(), role
	d.Begin, d.Ready, d.Bytes, d.Feeds, d.Reads = 0, 0, 0, NoNode, NoNode
	return d
}

func (r *Recorder) mainOf(lane trace.Lane) trace.Lane {
	return r.shard.Lanes.Main(r.shard.Lanes.Rank(lane))
}

// Site is an operation as one end of a Meeting.
type Site struct {
	Record RecordKey
	// Row and Enter are those of its call. Skip is the part of that before the lanes part.
	Row         int64
	Enter, Skip trace.Ticks
}

// Meeting is a lane's synchronisation with the one that it waited for, or would have.
type Meeting struct {
	Own, Cause Site
	// Start and Stop are those of the wait, if there was one. Metric and Path are as in Wait.
	Start, Stop trace.Ticks
	Metric      metric.ID
	Path        PathID
	// Party is the partners of the own lane. Unless it is Pair, the cause needs a meeting of its own.
	Party Party
	// Flags adds to those of the own point.
	Flags PointFlags
	// Many is set for meetings of a whole group that come in a row, with one cause and one Stop.
	Many bool
}

// Meet charges a meeting's wait, and writes its points.
func (r *Recorder) Meet(m *Meeting) {
	own, cause := m.Flags|MeetsParty, PointFlags(0)
	if m.Party == Pair {
		own, cause = m.Flags|MeetsPartner, MeetsPartner
	}
	length := max(0, m.Stop-m.Start)
	if length > 0 {
		own, cause = own|Waited|PointFlags(m.Metric-metric.None)<<metricShift, cause|Caused
		if m.Metric != metric.None {
			r.AddTicks(CellAt(m.Own.Record.Lane(), m.Path), m.Metric, r.shard.Scope.Overlap(m.Start, m.Stop))
		}
		if m.Many && r.isPlain(m.Own.Record.Lane()) && r.isPlain(m.Cause.Record.Lane()) {
			own, cause = own|Shared, r.share(m)
		}
	}
	r.point(&m.Own, m.Own.Record|1, m.Cause.Record, own, m, length)
	if cause != 0 {
		r.point(&m.Cause, m.Cause.Record, m.Own.Record, cause, m, 0)
	}
}

// isPlain reports whether a lane's points have no copies.
func (r *Recorder) isPlain(lane trace.Lane) bool {
	return r.mainOf(lane) == lane && !r.shard.OnChain(lane)
}

// share returns the flags of the cause's point for a Shared wait, or none if it has one already.
func (r *Recorder) share(m *Meeting) PointFlags {
	home := int64(r.shard.Home(m.Own.Record.Lane()))
	if r.sharedCause.Get(home) == int64(m.Cause.Record) {
		return 0
	}
	r.sharedCause.Put(home, int64(m.Cause.Record))
	return Caused | Shared
}

func (r *Recorder) point(at *Site, record, partner RecordKey, flags PointFlags, m *Meeting, length trace.Ticks) {
	lane := record.Lane()
	p := r.points.Add(r.shard.Bucket(lane))
	p.Record, p.Partner, p.Row, p.Skip = record, partner, at.Row, at.Skip
	p.Stop, p.Length, p.Flags, p.Party = m.Stop, length, flags, m.Party
	if r.shard.OnChain(lane) {
		r.moveToChain(p, at, m.Path)
		return
	}
	main := r.mainOf(lane)
	if main == lane || m.Party.IsTeam() || m.Party == Pair && r.mainOf(partner.Lane()) == main {
		return
	}
	copied := *p
	copied.Record, copied.Flags = record-KeyOf(lane-main, 0), flags|Copied|PointFlags(lane-main)<<threadShift
	copied.Row, copied.Skip = AtTime, at.Enter+at.Skip
	*r.points.Add(r.shard.Bucket(lane)) = copied
}

// Offer is a wait that a request may cause the call which completes it. A call holds only one wait, so it competes with the call's messages.
type Offer struct {
	// Order is as in Dependency.
	Order  RecordKey
	Metric metric.ID
	// Cause began at Time, in CauseCall.
	Cause     RecordKey
	Time      trace.Ticks
	CauseCall Call
}

// Offers is mailed to the shard of the request.
const Offers table.Topic[Offer] = "offers"
