package profile

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Site is where the program calls MPI or uses a file. Where the trace does not say, one stands for all of a function's calls of one name.
type Site struct {
	// Call is empty for transfers that were recorded outside any call.
	Call   string `json:"call"`
	Caller string `json:"caller"`
	// File and Line are those of the call if Exact is set, and else the caller's.
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	Exact bool   `json:"exact"`
	// Time includes all that the call calls, and Waiting, which is the mean rank's.
	Time    Spread  `json:"time"`
	Waiting float64 `json:"waiting"`
	// Calls and the bytes are summed over the ranks. Calls is nil if they were not counted.
	Calls         *int64 `json:"calls"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
	BytesRead     int64  `json:"bytes_read"`
	BytesWritten  int64  `json:"bytes_written"`
	// Communicators has the most used first. Sizes is ordered by transfer and size. Both are empty for a job that was stored without them.
	Communicators []Communicator `json:"communicators"`
	Sizes         []Bucket       `json:"sizes"`

	onFile bool
	// path is its call path with the most time.
	path int
}

// Source is "file:line", or as much of that as is known.
func (s *Site) Source() string { return trace.Region{File: s.File, Line: s.Line}.Source() }

// Communicator is one that a site uses.
type Communicator struct {
	ID   int64  `json:"id"`
	Name string `json:"name,omitempty"`
	// Ranks is 0 for a single member, or unknown ones.
	Ranks int `json:"ranks,omitempty"`
	// Count is that of the site's messages, or parts in collectives, on it.
	Count int64 `json:"count"`
}

// Bucket is a bar of a histogram: the transfers of one kind whose sizes lie between From and To, both included.
type Bucket struct {
	Transfer string `json:"transfer"`
	From     int64  `json:"from"`
	To       int64  `json:"to"`
	// Bytes is the sum of Count sizes from Least to Most.
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
	Least int64 `json:"least"`
	Most  int64 `json:"most"`
}

var transferNames = [result.Transfers]string{
	result.Sent: "sent", result.Received: "received", result.Collective: "collective",
	result.Put: "put", result.Got: "got", result.Read: "read", result.Written: "written",
}

func compareBuckets(a, b Bucket) int {
	return cmp.Or(slices.Index(transferNames[:], a.Transfer)-slices.Index(transferNames[:], b.Transfer), cmp.Compare(a.From, b.From))
}

// sites is the part of a builder that finds them.
type sites struct {
	all   []Site
	index map[siteKey]int
	// callOf is indexed by call path.
	callOf []call
}

type siteKey struct {
	call, caller   trace.RegionKey
	inCall, onFile bool
}

// call is the outermost that a call path lies in, if inside is set. begins marks the call's own path.
type call struct {
	site           int
	inside, begins bool
}

func (b *builder) findSites() error {
	b.index, b.callOf = map[siteKey]int{}, make([]call, len(b.tree))
	for path := range b.tree {
		node := &b.tree[path]
		switch outer := b.callOf[node.Parent]; {
		case path == 0:
		case outer.inside:
			b.callOf[path] = call{site: outer.site, inside: true}
		case node.Traits.Has(trace.Communication) || node.Paradigm == trace.IO:
			b.callOf[path] = call{site: b.addCall(path), inside: true, begins: true}
		}
		total := func(m metric.ID) int64 { return int64(b.totals[m][path]) }
		if sent, received := total(metric.BytesSent), total(metric.BytesReceived); sent > 0 || received > 0 {
			s := &b.all[b.siteAt(path, false)]
			s.BytesSent, s.BytesReceived = s.BytesSent+sent, s.BytesReceived+received
		}
		if read, written := total(metric.IOBytesRead), total(metric.IOBytesWritten); read > 0 || written > 0 {
			s := &b.all[b.siteAt(path, true)]
			s.BytesRead, s.BytesWritten = s.BytesRead+read, s.BytesWritten+written
		}
	}
	return nil
}

// addCall counts a call path towards its site.
func (b *builder) addCall(path int) int {
	node := &b.tree[path]
	// A library's insides tell a user little, so the caller is the program's own function where there is one.
	caller := &b.tree[cmp.Or(b.owner[node.Parent], node.Parent)]
	site := Site{Call: node.Name, Caller: caller.Name, File: caller.File, Line: caller.Line, onFile: node.Paradigm == trace.IO}
	key := siteKey{node.Key(), caller.Key(), true, site.onFile}
	if node.CallSite {
		site.File, site.Line, site.Exact = node.File, node.Line, true
		if b.tree[node.Parent].Library == "" {
			key.caller = trace.RegionKey{}
		}
	}
	i := b.site(key, site)
	s := &b.all[i]
	if s.Waiting += b.summary.PerRank(b.under[path]); !node.Sampled {
		s.Calls = cmp.Or(s.Calls, new(int64))
		*s.Calls += int64(b.totals[metric.Visits][path])
	}
	return i
}

// siteAt is the one that a transfer at a call path belongs to.
func (b *builder) siteAt(path int, onFile bool) int {
	if call := b.callOf[path]; call.inside {
		return call.site
	}
	node := &b.tree[path]
	return b.site(siteKey{caller: node.Key(), onFile: onFile}, Site{Caller: node.Name, File: node.File, Line: node.Line, onFile: onFile, path: path})
}

func (b *builder) site(key siteKey, blank Site) int {
	i, known := b.index[key]
	if !known {
		blank.Communicators, blank.Sizes = []Communicator{}, []Bucket{}
		i, b.index[key], b.all = len(b.all), len(b.all), append(b.all, blank)
	}
	return i
}

func (b *builder) readSizes() error {
	comms, err := result.ReadCommunicators(b.tables)
	if err != nil {
		return err
	}
	if comms == nil {
		b.Notes = append(b.Notes, "An earlier version stored this job, without sizes, communicators, counters and peak memory. Analyse its trace again for those.")
		return nil
	}
	uses := map[int]map[int64]int64{}
	err = result.ReadRows(b.tables, result.SizeTable, func(row result.Sizes) error {
		if !b.hasPath(row.Path) || row.Transfer < 0 || row.Transfer >= result.Transfers || row.Count <= 0 || row.Least < 0 {
			return b.damaged("sizes", row)
		}
		i := b.siteAt(int(row.Path), row.Transfer == result.Read || row.Transfer == result.Written)
		if row.Transfer != result.Met {
			b.all[i].addSizes(&row)
		}
		if _, known := comms[row.Comm]; known {
			if uses[i] == nil {
				uses[i] = map[int64]int64{}
			}
			uses[i][row.Comm] += row.Count
		}
		return nil
	})
	for i, counts := range uses {
		s := &b.all[i]
		for _, id := range slices.Sorted(maps.Keys(counts)) {
			s.Communicators = append(s.Communicators, Communicator{id, comms[id].Name, comms[id].Ranks, counts[id]})
		}
		slices.SortStableFunc(s.Communicators, func(a, b Communicator) int { return cmp.Compare(b.Count, a.Count) })
	}
	return err
}

func (s *Site) addSizes(row *result.Sizes) {
	bucket := Bucket{Transfer: transferNames[row.Transfer], Least: math.MaxInt64}
	if class := result.SizeClass(row.Least); class > 0 {
		bucket.From = 1 << (class - 1)
		bucket.To = bucket.From - 1 + bucket.From
	}
	i, found := slices.BinarySearchFunc(s.Sizes, bucket, compareBuckets)
	if !found {
		s.Sizes = slices.Insert(s.Sizes, i, bucket)
	}
	to := &s.Sizes[i]
	to.Count, to.Bytes, to.Least, to.Most = to.Count+row.Count, to.Bytes+row.Bytes, min(to.Least, row.Least), max(to.Most, row.Most)
}

func (b *builder) listSites() {
	for path, call := range b.callOf {
		if call.begins {
			b.all[call.site].path = b.longer(b.all[call.site].path, path)
		}
	}
	slices.SortFunc(b.all, func(x, y Site) int {
		return cmp.Or(cmp.Compare(y.Time.Mean, x.Time.Mean), cmp.Compare(x.Call, y.Call), cmp.Compare(x.Caller, y.Caller), cmp.Compare(x.File, y.File), x.Line-y.Line)
	})
	for _, s := range b.all {
		switch {
		case s.Call != "" && s.Time.Most == 0 && len(s.Sizes) == 0 && (s.Calls == nil || *s.Calls == 0):
		case s.onFile:
			b.IO = append(b.IO, s)
		default:
			b.MPI = append(b.MPI, s)
		}
	}
}
