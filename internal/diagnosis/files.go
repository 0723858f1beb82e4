package diagnosis

import (
	"cmp"
	"regexp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
)

const (
	// smallAccess is the mean size up to which a read or a write costs its call rather than its data. stdio moves twice that.
	smallAccess = 2048
	// A rank takes part in some I/O if it spends userShare of the busiest rank's time in it.
	userShare = 0.1
)

// fileSite is the calls on files that one function makes, with all that they call.
type fileSite struct {
	paths []int
	// call is the one with the most time on the critical path, and onPath is that of all.
	call   int
	onPath float64
	// users are the ranks that take part, and mean and most their time in it without waiting.
	users      []int
	mean, most float64
}

// fileSites lists those with enough time on the critical path, longest first.
func (s *study) fileSites() (sites []*fileSite) {
	byCaller, siteOf := map[string]*fileSite{}, make([]*fileSite, len(s.Tree))
	for path := 1; path < len(s.Tree); path++ {
		parent := s.Tree[path].Parent
		if siteOf[path] = siteOf[parent]; siteOf[path] == nil && s.isIO(path) && !s.communicates[parent] {
			caller := s.Tree[s.Tree.Own(parent)].Name
			if byCaller[caller] == nil {
				byCaller[caller] = &fileSite{call: path}
				sites = append(sites, byCaller[caller])
			}
			siteOf[path] = byCaller[caller]
		}
		if site := siteOf[path]; site != nil {
			site.paths, site.onPath = append(site.paths, path), site.onPath+s.At(metric.CriticalPath, path).Sum
		}
	}
	sites = slices.DeleteFunc(sites, func(site *fileSite) bool { return site.onPath < s.minGain })
	slices.SortStableFunc(sites, func(a, b *fileSite) int { return cmp.Compare(b.onPath, a.onPath) })
	return sites[:min(len(sites), mostCandidates)]
}

func (s *study) surveySite(site *fileSite) {
	for site.call = s.top(site.paths, metric.CriticalPath); has(site.paths, s.Tree[site.call].Parent); {
		site.call = s.Tree[site.call].Parent
	}
	sums := s.ByRank(profile.Selection{Metrics: []metric.ID{metric.Time}, Paths: site.paths}, profile.Selection{Metrics: waitMetrics, Paths: site.paths})
	time := sums[0]
	for rank, waited := range sums[1] {
		time[rank] -= waited
	}
	site.most = slices.Max(time)
	for rank, seconds := range time {
		if seconds >= userShare*site.most {
			site.users = append(site.users, rank)
		}
	}
	site.mean = meanOver(time, site.users)
}

// slowFiles examines the I/O that the critical path runs through.
func slowFiles(s *study) (proposals []proposal) {
	if s.Sum(metric.IOTime) == 0 {
		return nil
	}
	for _, site := range s.fileSites() {
		s.surveySite(site)
		s.claim(site.paths)
		word, keep := s.blockingIO, 0.0
		switch {
		case s.isSmallIO(site):
			word = s.smallIO
		case site.onPath >= inTurnFactor*site.most && s.Over(site.paths, metric.Time)-s.Over(site.paths, waitMetrics...) < 2*site.onPath:
			word, keep = s.ioInTurn, site.mean/site.onPath
		case s.Ranks > 1 && len(site.users) <= max(1, s.Ranks/4):
			word, keep = s.ioOnFewRanks, float64(len(site.users))/float64(s.Ranks)
		}
		proposals = append(proposals, s.propose(func(gain float64) *finding {
			found := s.newFinding("", fileAccess, site.call, site.users)
			found.Gain, found.Cost, found.UpperBound, found.despiteStalls = gain, s.Over(site.paths, profile.DelayCosts...), true, true
			word(found, site)
			found.Evidence = sentences(found.Evidence, s.moved(site), s.causedWaiting(found.Cost, nil))
			return found
		}, scaling(site.paths, keep))...)
	}
	return proposals
}

var fileBytes = []metric.ID{metric.IOBytesRead, metric.IOBytesWritten}

// isSmallIO reports whether most of a site's time follows from many small reads or writes, each perhaps with its seek or sync.
func (s *study) isSmallIO(site *fileSite) bool {
	return s.mostOnARank(site.paths, metric.IOOperations) >= manyCalls && s.visits(site.call) >= manyCalls/2 &&
		s.Over(site.paths, fileBytes...) <= smallAccess*s.Over(site.paths, metric.IOOperations)
}

// access says what a site mostly does.
func (s *study) access(site *fileSite) (verb, noun string) {
	switch read, written := s.Over(site.paths, metric.IOBytesRead), s.Over(site.paths, metric.IOBytesWritten); {
	case read > written:
		return "read", "reads"
	case written > 0:
		return "write", "writes"
	}
	return "read or write", "reads or writes"
}

// moved is empty if the trace has no sizes.
func (s *study) moved(site *fileSite) string {
	calls := s.Over(site.paths, metric.IOOperations)
	if calls == 0 {
		return ""
	}
	moved := "This I/O moves " + text.Bytes(s.Over(site.paths, fileBytes...)) + " in " + text.Plural(int64(calls), "call")
	if len(site.users) > 1 {
		moved += s.say(", over all ranks")
	}
	return moved + "."
}

func (s *study) onPathFor(site *fileSite) string {
	caller := s.name(s.Tree.Own(s.Tree[site.call].Parent))
	return s.sayf("The calls on files in %s take %s of the critical path, %s of the run.", caller, text.Seconds(site.onPath), s.share(site.onPath))
}

func (s *study) smallIO(found *finding, site *fileSite) {
	verb, noun := s.access(site)
	size := s.Over(site.paths, fileBytes...) / s.Over(site.paths, metric.IOOperations)
	found.Kind, found.Fix, found.Evidence = "small-io", "Joining them into a few large ones", s.onPathFor(site)
	found.Title = s.sayf("%s makes many small %s on %s, of %s each", s.opening(s.Tree.Own(s.Tree[site.call].Parent)), noun, s.on(site.users), text.Bytes(max(1, size)))
	found.Advice = "Keep the data in a buffer and " + verb + " that at once, and do not seek, flush or sync for each piece." +
		s.inMPI(" With MPI-IO, describe scattered pieces by a file view, and use a collective call.", "")
}

func (s *study) ioInTurn(found *finding, site *fileSite) {
	verb, _ := s.access(site)
	found.Kind, found.Fix = "serial-io", s.say("Doing it on all ranks at once")
	found.Title = s.say("Ranks wait their turn for ") + s.call(site.call)
	found.Evidence = s.sayf("A rank spends %s on its calls on files there, but the critical path %s.", text.Seconds(site.mean), text.Seconds(site.onPath))
	found.Advice = s.sayf("Let all ranks %s at once, each at its own offset or in a file of its own%s", verb, s.inMPI(", as MPI_Exscan and MPI-IO allow.", "."))
}

func (s *study) ioOnFewRanks(found *finding, site *fileSite) {
	verb, _ := s.access(site)
	found.Kind, found.Fix, found.Evidence = "serial-io", s.say("Sharing it among all ranks"), s.onPathFor(site)
	found.Title = s.sayf("%s runs only on %s, and holds up the others", s.call(site.call), s.on(site.users))
	found.Advice = s.sayf("Let each rank %s its own part%s, or let the others work on meanwhile.", verb, s.inMPI(", as with MPI-IO", ""))
}

func (s *study) blockingIO(found *finding, site *fileSite) {
	verb, _ := s.access(site)
	found.Kind, found.Fix, found.Evidence = "io-on-path", "Hiding it behind work", s.onPathFor(site)
	found.Title = "The run waits for " + s.call(site.call)
	if site.most >= alikeWithin*site.mean {
		found.Ranks = profile.Bearers(s.byRank(site.paths, metric.CriticalPath))
		found.Evidence += s.sayf(" The busiest rank spends %s there, and the mean one %s.", text.Seconds(site.most), text.Seconds(site.mean))
	}
	found.Advice = "Use a faster file system, " + verb + " less or less often, or overlap it with work, in a thread or with non-blocking calls."
	if managesFile.MatchString(s.Tree[site.call].Name) {
		found.Advice = "This call moves no data itself. Keep files open between steps, use fewer of them, and sync only where a restart needs it."
	}
}

var (
	managesFile = regexp.MustCompile(`(?i)open|creat|close|sync|unlink|remove|rename|delete`)
	changesFile = regexp.MustCompile(`(?i)write|creat|sync|trunc|alloc|set_size|unlink|remove|rename|delete|lock`)
)

// sharesFiles reports whether ranks may depend on each other through a file. The trace
// does not say who uses which, so that is so unless one rank has them all, or all only read.
func (s *study) sharesFiles() bool {
	paths := s.where(func(path int) bool { return s.isIO(path) && s.At(metric.Visits, path).Sum > 0 })
	if len(paths) == 0 || s.Sum(metric.IOBytesRead) > 0 && s.Sum(metric.IOBytesWritten) == 0 &&
		!slices.ContainsFunc(paths, func(path int) bool { return changesFile.MatchString(s.Tree[path].Name) }) {
		return false
	}
	return len(slices.DeleteFunc(s.byRank(paths, metric.Visits), func(visits float64) bool { return visits == 0 })) > 1
}
