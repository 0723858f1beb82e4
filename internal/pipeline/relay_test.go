package pipeline

import (
	"context"
	"slices"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// emptyTrace has ranks, and nothing else.
type emptyTrace struct {
	trace.Trace
	defs trace.Definitions
}

func (e *emptyTrace) Definitions() *trace.Definitions { return &e.defs }

type countingStore struct {
	scratch.Store
	opened int
}

func (c *countingStore) Open(job, name string) (scratch.Blob, error) {
	c.opened++
	return c.Store.Open(job, name)
}

// twice runs each task once more, as for a worker that died before it answered.
type twice struct{ Workers }

func (w twice) Run(ctx context.Context, tasks []Assignment, done func(Outcome) error) error {
	if err := w.Workers.Run(ctx, tasks, func(Outcome) error { return nil }); err != nil {
		return err
	}
	return w.Workers.Run(ctx, tasks, done)
}

const (
	letters table.Topic[int64] = "letters"
	notices table.Topic[int64] = "notices"
)

// post has the first so many shards write their number to each shard, and to everyone. collect answers with what came.
var (
	post = Stage[int, None]{Row{Name: "post", Writes: table.Topics{letters, notices}}, silent(func(s *analysis.Shard, writers int) {
		mail := letters.ShardMailer(s.Out, s.Index)
		for shard := 0; shard < s.Count && s.Index < writers; shard++ {
			*mail.Add(shard) = int64(s.Index*s.Count + shard)
		}
		if s.Index < writers {
			*notices.Writer(s.Out, table.Address{Shard: analysis.Everyone, From: int64(s.Index)}).Add() = int64(s.Index)
		}
	})}
	collect = Stage[None, []int64]{Row{Name: "collect", Reads: post.Writes}, summarising(func(s *analysis.Shard) (got []int64) {
		for _, topic := range []table.Topic[int64]{letters, notices} {
			topic.EachBlock(s.In, 0, func(rows []int64) { got = append(got, rows...) })
		}
		return got
	})}
)

func newPostJob(t *testing.T, shards int) (*Job, *countingStore) {
	usual := stages
	t.Cleanup(func() { stages = usual })
	stages = append(slices.Clone(stages), &post, &collect)
	j := NewLocalJob(&emptyTrace{defs: trace.Definitions{Processes: slices.Repeat([]trace.Process{{Threads: 1}}, shards)}}, shards, 1<<20)
	store := &countingStore{Store: j.Scratch}
	j.Workers.(*localWorkers).runner.Scratch = store
	if err := j.Publish(); err != nil {
		t.Fatal(err)
	}
	return j, store
}

func mailAll(t *testing.T, j *Job, writers int) {
	t.Helper()
	if _, err := post.Run(t.Context(), j, writers); err != nil {
		t.Fatal(err)
	}
	got, err := collect.Run(t.Context(), j, None{})
	if err != nil {
		t.Fatal(err)
	}
	want := make([]int64, 2*writers)
	for shard := range got {
		for writer := range writers {
			want[writer], want[writers+writer] = int64(writer*j.Shards+shard), int64(writer)
		}
		if !slices.Equal(got[shard], want) {
			t.Fatalf("of %d writers, shard %d got %v", writers, shard, got[shard])
		}
	}
}

func TestShardsDoNotCostTheirSquare(t *testing.T) {
	const shards, groups = 400, 32
	j, store := newPostJob(t, shards)
	mailAll(t, j, shards)
	var entries int
	for _, r := range j.routes {
		for _, sections := range r.sections {
			entries += len(sections)
		}
		entries += len(slices.Concat(r.shared...))
	}
	// A shard has its own section and one in its group's relay. Each relay has one for everyone.
	if want := 2*shards + groups; entries != want {
		t.Errorf("the coordinator keeps %d entries, want %d", entries, want)
	}
	// Each relay opens each blob, each shard opens each relay for the notices, and each task opens a few for its orders.
	if most := (2*groups + 8) * shards; store.opened > most {
		t.Errorf("%d blobs were opened, want at most %d", store.opened, most)
	}
	if parts := j.partsFor(7, table.Topics{letters}); len(parts) != 2 {
		t.Errorf("a shard finds its letters in %v", parts)
	}
	if relay := j.Costs()[1]; relay.Stage != "post-relay" || relay.Tasks != groups {
		t.Errorf("the stage after the first is %+v", relay)
	}
}

func TestMailArrivesOnceWhateverRunsAgain(t *testing.T) {
	const shards = 80
	j, _ := newPostJob(t, shards)
	j.Workers = twice{j.Workers}
	for _, writers := range []int{shards, mostShared, mostShared + 2, 1} {
		mailAll(t, j, writers)
		if relayed := j.routes["post-relay"] != nil; relayed != (writers > mostShared) {
			t.Errorf("the mail of %d writers was relayed: %v", writers, relayed)
		}
	}
}
