package kineto

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// plan is what a file's task must know of the other files. It names them without their directory.
type plan struct {
	// Rank is for a file that does not say, and Ranks is at least how many the run has.
	Rank  trace.Rank
	Ranks int64
	// HasOthers is set if the run has more files.
	HasOthers bool
	// Witnesses has the files of some members of each gloo group, if it must be found out which workers are whose.
	Witnesses map[trace.Rank]string
}

var rankInName = regexp.MustCompile(`(?i)rank[-_ ]?(\d{1,6})(?:\D|$)`)

// Parts makes a part of each file of a run. They lie in one directory.
func Parts(paths []string, open func(path string) (io.ReadCloser, error)) ([]split.Part, error) {
	plans, holders, witnesses := make([]plan, len(paths)), map[trace.Rank]string{}, make([][]trace.Rank, len(paths))
	var ranks int64
	for i, file := range paths {
		content, err := open(file)
		if err != nil {
			return nil, err
		}
		g, _ := peek(content)
		_ = content.Close() // It repeats a fault of the compression, which the file's task reports.
		if g.statedRank != nil {
			if other, taken := holders[*g.statedRank]; taken {
				return nil, fmt.Errorf("%s and %s both hold rank %d, as when the profiler records several times: "+
					"put one recording's files in a directory of their own, or give one file", other, file, *g.statedRank)
			}
			plans[i].Rank, holders[*g.statedRank], witnesses[i] = *g.statedRank, file, g.witnesses(*g.statedRank)
		} else if g.merged && len(paths) > 1 {
			return nil, fmt.Errorf("%s has the merged traces of several ranks, and other traces lie beside it: give that file alone, or move it away", file)
		} else if match := rankInName.FindStringSubmatch(path.Base(file)); match != nil && len(paths) > 1 {
			plans[i].Rank = trace.Rank(value(match[1]).number())
		}
		if ranks = max(ranks, g.ranks, min(int64(plans[i].Rank), trace.MaxRanks)+1); ranks > trace.MaxRanks {
			return nil, tooManyRanks(file)
		}
	}
	parts := make([]split.Part, len(paths))
	for i, p := range plans {
		p.Ranks, p.HasOthers, p.Witnesses = ranks, len(paths) > 1, map[trace.Rank]string{}
		for _, rank := range witnesses[i] {
			if file, found := holders[rank]; found {
				p.Witnesses[rank] = path.Base(file)
			}
		}
		encoded, err := json.Marshal(p)
		if err != nil {
			return nil, err
		}
		parts[i] = split.Part{Path: paths[i], Plan: encoded}
	}
	return parts, nil
}

func tooManyRanks(file string) error {
	return fmt.Errorf("%s is of a run with more than %d ranks, which is the limit", file, trace.MaxRanks)
}

// scanOther reads another of the run's files. One that cannot be read fails its own task, so here it only has nothing to tell.
func (f *file) scanOther(name string, visit func(*record)) header {
	content, err := f.job.Beside("/" + name)
	if err != nil {
		return header{}
	}
	defer func() { _ = content.Close() }()
	s := &scanner{from: content}
	s.scan(func(r *record) bool {
		f.poll()
		visit(r)
		return true
	})
	return s.header
}
