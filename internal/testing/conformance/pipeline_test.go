package conformance

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/analysis/profile"
	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/storage"
)

func options(t *testing.T) local.Options {
	return local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
}

// run takes a request through the whole pipeline, and reads the result back from the store.
func run(t *testing.T, with local.Options, request job.Request) *outcome {
	t.Helper()
	summary, err := local.Run(t.Context(), with, request)
	must(t, err)
	if want := min(request.Shards, summary.Ranks); want > 0 && summary.Shards != want {
		t.Errorf("the job had %d shards, want %d", summary.Shards, want)
	}
	store, err := storage.Open(t.Context(), with.Store, zap.NewNop())
	must(t, err)
	defer func() { must(t, store.Close()) }()
	tables := store.Tables(summary.Job)
	tree, err := result.ReadCallTree(tables)
	must(t, err)
	paths := make([]string, len(tree))
	for i := range tree {
		paths[i] = spell(tree.Names(i)...)
	}
	o := &outcome{ranks: summary.Ranks, events: summary.Events, runtime: summary.Runtime, totals: summary.Totals, cells: map[string]cells{}}
	for _, name := range allMetrics {
		must(t, result.ReadRows(tables, result.CellTable(name), func(c result.Cell) error {
			at := cell{paths[c.Path], int(c.Rank), int(c.Thread)}
			if _, repeated := o.cells[name][at]; repeated || c.Value == 0 {
				return fmt.Errorf("%s has a repeated or empty cell: %v is %v", name, at, c.Value)
			}
			o.add(name, at, c.Value)
			return nil
		}))
	}
	return o
}

var wholeRuns = map[[2]string]*outcome{}

// wholeRun is a stored trace's result in one shard, with its clocks as recorded. Several tests start from it.
func wholeRun(t *testing.T, dir, waits string) *outcome {
	t.Helper()
	key := [2]string{dir, waits}
	if wholeRuns[key] == nil {
		wholeRuns[key] = run(t, options(t), job.Request{Trace: dir, Shards: 1, Waits: waits})
	}
	return wholeRuns[key]
}

func recorded(t *testing.T, name string) string { return testenv.Shared(t, "traces", "recorded", name) }

func identical(got, want float64) bool { return got == want }

// sameBits demands the very same result.
func sameBits(t *testing.T, got, want *outcome) {
	t.Helper()
	sameOutcome(t, got, want, identical)
	if got.runtime != want.runtime {
		t.Errorf("runtime: got %v, want %v", got.runtime, want.runtime)
	}
}

func sameInShards(t *testing.T, path, waits string, want *outcome, counts ...int) {
	t.Helper()
	slices.Sort(counts)
	for _, shards := range slices.Compact(counts) {
		if shards > 1 && shards <= want.ranks {
			t.Run(fmt.Sprint(shards, "-shards"), func(t *testing.T) {
				sameBits(t, run(t, options(t), job.Request{Trace: path, Shards: shards, Waits: waits}), want)
			})
		}
	}
}

func sameAsReference(t *testing.T, got, want *outcome) {
	t.Helper()
	sameOutcome(t, got, want, nearly)
	if !nearly(got.runtime, want.runtime) {
		t.Errorf("runtime: got %v, want %v", got.runtime, want.runtime)
	}
}

func TestPipelineMatchesExpected(t *testing.T) {
	eachTrace(t, expectedFile, func(t *testing.T, dir string) {
		sameOutcome(t, wholeRun(t, dir, job.ClassicWaits), readStored(t, dir, expectedFile), nearly)
	})
}

func TestThreadedTracesMatchReference(t *testing.T) {
	for _, name := range []string{
		"recorded/lulesh-omp-8x2", "awkward/thread-multiple", "public/otf2/casita-jacobi-hybrid", "public/otf2/casita-xeonphi-jacobi",
		"public/otf2/casita-cuda-simple", "public/otf2/casita-cuda-streams", "public/otf2/casita-ompt-nested",
		"public/otf2/casita-opencl", "public/otf2/fastotf2-mi300",
	} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			dir := hostsAlone(t, testenv.Shared(t, "traces", name))
			inBothModes(t, func(t *testing.T, waits string) {
				want, _ := referenceOf(t, open(t, dir), waits)
				sameAsReference(t, wholeRun(t, dir, waits), want)
			})
		})
	}
}

func TestSplitDoesNotMatter(t *testing.T) {
	eachTrace(t, anchorFile, func(t *testing.T, dir string) {
		whole := wholeRun(t, dir, job.AllWaits)
		sameInShards(t, dir, job.AllWaits, whole, 2, 3, 7, whole.ranks)
	})
}

func TestSpillingDoesNotMatter(t *testing.T) {
	spilled := func(t *testing.T, path string) {
		cramped := options(t)
		cramped.TaskMemory = 64 << 10
		sameBits(t, run(t, cramped, job.Request{Trace: path, Shards: 3, Waits: job.AllWaits}), wholeRun(t, path, job.AllWaits))
	}
	for _, name := range []string{"npb-lu-16-skewed", "lulesh-27", "lulesh-omp-8x2", "zoo-8"} {
		t.Run(name, func(t *testing.T) { spilled(t, recorded(t, name)) })
	}
	eachProgram(t, *programs/4, func(t *testing.T, p *program, _ recipe) { spilled(t, p.write(t)) })
}

func TestRandomProgramsMatchReference(t *testing.T) {
	eachProgram(t, *programs, func(t *testing.T, p *program, made recipe) {
		anchor := p.write(t)
		inBothModes(t, func(t *testing.T, waits string) {
			want, window := referenceOf(t, p, waits)
			got := run(t, options(t), job.Request{Trace: anchor, Shards: 1, Waits: waits})
			sameAsReference(t, got, want)
			checkInvariants(t, got, window)
			if waits == job.AllWaits {
				sameInShards(t, anchor, waits, got, 2+made.steps%2, made.ranks)
			}
		})
	})
}

// inMemory runs the analysis alone, without a store or a bus, and returns its cells.
func inMemory(t *testing.T, source trace.Trace, waits string, shards int) *outcome {
	t.Helper()
	j, o := pipeline.NewLocalJob(source, shards, 1<<20), newOutcome()
	j.Classic = waits == job.ClassicWaits
	must(t, j.ReadTrace(t.Context()))
	must(t, j.FindDependencies(t.Context()))
	must(t, j.Explain(t.Context(), j.RankInfos))
	must(t, j.WithProfile(t.Context(), func(p *profile.Profile) error {
		p.Each(func(m metric.ID, c result.Cell) {
			o.add(m.Name(), cell{spell(p.Tree.Names(int(c.Path))...), int(c.Rank), int(c.Thread)}, c.Value)
		})
		return nil
	}))
	return o
}

// Rare coincidences take more programs than whole jobs have time for.
func TestMoreRandomProgramsMatchReferenceInMemory(t *testing.T) {
	eachProgram(t, 8**programs, func(t *testing.T, p *program, made recipe) {
		inBothModes(t, func(t *testing.T, waits string) {
			want, _ := referenceOf(t, p, waits)
			got := inMemory(t, p, waits, 1+made.steps%2)
			for _, name := range allMetrics {
				sameCells(t, name, got.cells[name], want.cells[name], nearly)
			}
		})
	})
}

func TestAwkwardArchives(t *testing.T) {
	eachAwkwardCase(t, func(t *testing.T, c awkwardCase) {
		summary, err := local.Run(t.Context(), options(t), job.Request{Trace: c.Anchor, Shards: 2, Waits: job.ClassicWaits})
		got, said := "error", fmt.Sprint(err)
		if err == nil {
			c.check(t, summary.Ranks, summary.Totals)
			got, said = "ok", ""
			for _, warning := range summary.Warnings {
				got, said = "warning", said+warning.Message+"\n"
			}
		}
		if got != c.Outcome {
			t.Errorf("the outcome is %q, want %q: %s", got, c.Outcome, said)
		}
		// The directory is named after the fault, which must not count as a mention.
		said = strings.ToLower(strings.ReplaceAll(said, filepath.Dir(c.Anchor), ""))
		for _, word := range c.Mentions {
			if !strings.Contains(said, word) {
				t.Errorf("%q is not mentioned in %q", word, said)
			}
		}
	})
}

func TestPipelineSolvesWorkedExamples(t *testing.T) {
	checkWorkedExamples(t, func(t *testing.T, anchor, waits string) *outcome {
		got := run(t, options(t), job.Request{Trace: anchor, Shards: 1, Waits: waits})
		sameInShards(t, anchor, waits, got, 2, got.ranks)
		return got
	})
}
