package conformance

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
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

var wholeRuns = map[string]*outcome{}

// wholeRun is a shared trace's result in one shard. Several tests start from it.
func wholeRun(t *testing.T, dir string) *outcome {
	t.Helper()
	if wholeRuns[dir] == nil {
		wholeRuns[dir] = run(t, options(t), job.Request{Trace: dir, Shards: 1})
	}
	return wholeRuns[dir]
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

func sameInShards(t *testing.T, path string, want *outcome, counts ...int) {
	t.Helper()
	slices.Sort(counts)
	for _, shards := range slices.Compact(counts) {
		if shards > 1 && shards <= want.ranks {
			t.Run(fmt.Sprint(shards, "-shards"), func(t *testing.T) {
				sameBits(t, run(t, options(t), job.Request{Trace: path, Shards: shards}), want)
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
		sameOutcome(t, wholeRun(t, dir), readStored(t, dir, expectedFile), nearly)
	})
}

func TestTracesWithoutMPIMatchReference(t *testing.T) {
	for _, name := range []string{"casita-cuda-streams", "casita-ompt-nested", "casita-opencl", "fastotf2-mi300"} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Shared(t, "traces", "public", "otf2", name)
			want, _ := referenceOf(t, open(t, dir))
			sameAsReference(t, wholeRun(t, dir), want)
		})
	}
}

func TestSplitDoesNotMatter(t *testing.T) {
	eachTrace(t, anchorFile, func(t *testing.T, dir string) {
		whole := wholeRun(t, dir)
		sameInShards(t, dir, whole, 2, 3, 7, whole.ranks)
	})
}

func TestSpillingDoesNotMatter(t *testing.T) {
	for _, name := range []string{"npb-lu-16-skewed", "lulesh-27", "lulesh-omp-8x2", "zoo-8"} {
		t.Run(name, func(t *testing.T) {
			dir, cramped := recorded(t, name), options(t)
			cramped.TaskMemory = 64 << 10
			sameBits(t, run(t, cramped, job.Request{Trace: dir, Shards: 3}), wholeRun(t, dir))
		})
	}
}

func TestRandomProgramsMatchReference(t *testing.T) {
	eachProgram(t, *programs, func(t *testing.T, p *program, made recipe) {
		anchor := p.write(t)
		want, window := referenceOf(t, p)
		got := run(t, options(t), job.Request{Trace: anchor, Shards: 1})
		sameAsReference(t, got, want)
		checkInvariants(t, got, window)
		sameInShards(t, anchor, got, 2+made.steps%2, made.ranks)
	})
}

func TestAwkwardArchives(t *testing.T) {
	eachAwkwardCase(t, func(t *testing.T, c awkwardCase) {
		summary, err := local.Run(t.Context(), options(t), job.Request{Trace: c.Anchor, Shards: 2})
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
	checkWorkedExamples(t, func(t *testing.T, p *program) *outcome {
		anchor := p.write(t)
		got := run(t, options(t), job.Request{Trace: anchor, Shards: 1})
		sameInShards(t, anchor, got, 2, got.ranks)
		return got
	})
}
