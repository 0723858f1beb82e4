package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

type pair struct{ Key, Value int64 }

const (
	pairs  Topic[pair] = "pairs"
	others Topic[pair] = "others"
	// tight leaves each table its fewest pages, and ample lets nothing spill.
	tight, ample = 1, 1 << 30
)

func within(t testing.TB, memory int64, work func(*Workspace)) {
	t.Helper()
	dir := t.TempDir()
	err := Run(t.Context(), dir, memory, func(ws *Workspace) error {
		work(ws)
		return nil
	})
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Fatalf("error %v, and %d files left", err, len(left))
	}
}

func TestSpillActsLikeASlice(t *testing.T) {
	within(t, tight, func(ws *Workspace) {
		rng, spill := rand.New(rand.NewPCG(1, 1)), NewSpill[pair](ws)
		var want []pair
		for step := range int64(3000) {
			switch i := rng.Int64N(int64(len(want)) + 1); {
			case i == int64(len(want)) || step%4 == 0:
				more := slices.Repeat([]pair{{step, i}}, rng.IntN(400))
				spill.Append(more)
				*spill.Add(), want = pair{-step, 0}, append(append(want, more...), pair{-step, 0})
			case step%4 == 1:
				spill.Edit(i).Value, want[i].Value = step, step
			case step%4 == 2:
				for range min(len(want), rng.IntN(300)) {
					spill.Pop()
					want = want[:len(want)-1]
				}
			case *spill.At(i) != want[i]:
				t.Fatalf("step %d: row %d is %v, want %v", step, i, *spill.At(i), want[i])
			}
		}
		var got []pair
		for int64(len(got)) < spill.Len() {
			got = append(got, spill.From(int64(len(got)))...)
		}
		if spill.file == nil || len(spill.resident) > minPages || !slices.Equal(got, want) {
			t.Fatalf("spilled: %v, pages: %d, equal: %v", spill.file != nil, len(spill.resident), slices.Equal(got, want))
		}
	})
}

func TestSorterIsStableInAndOutOfMemory(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	keys := map[string]func(i int64) int64{
		"any":        func(int64) int64 { return int64(rng.Uint64()) },
		"few":        func(int64) int64 { return (rng.Int64N(9) - 4) << 40 },
		"ascending":  func(i int64) int64 { return i / 2 },
		"descending": func(i int64) int64 { return -i },
		"with ties":  func(i int64) int64 { return -i / 2 },
	}
	for _, memory := range []int64{tight, ample} {
		within(t, memory, func(ws *Workspace) {
			sorter := NewSorter[pair](ws)
			for name, key := range keys {
				var got, want []pair
				for i := range int64(30_000) {
					want = append(want, pair{key(i), i})
					*sorter.Add() = want[i]
				}
				sorter.Drain(func(p *pair) { got = append(got, *p) })
				if slices.SortStableFunc(want, func(a, b pair) int { return cmp.Compare(a.Key, b.Key) }); !slices.Equal(got, want) {
					t.Errorf("%s keys are out of order with %d bytes", name, memory)
				}
			}
		})
	}
}

// post holds blobs in memory, and each shard's parts of them.
type post struct {
	blobs map[string][]byte
	parts map[int][]Part
	open  int
}

type openBlob struct {
	*bytes.Reader
	post *post
}

func (b openBlob) Close() error {
	b.post.open--
	return nil
}

func newPost() *post { return &post{blobs: map[string][]byte{}, parts: map[int][]Part{}} }

func (p *post) write(ws *Workspace, write func(*Outbox)) {
	var blob bytes.Buffer
	out, name := NewOutbox(ws, &blob, Topics{pairs, others}), fmt.Sprint("blob", len(p.blobs))
	write(out)
	sections, _ := out.Finish()
	p.blobs[name] = blob.Bytes()
	for _, s := range sections {
		p.parts[s.Shard] = append(p.parts[s.Shard], Part{Blob: name, Offset: s.Offset, Length: s.Length})
	}
}

func (p *post) inbox(ws *Workspace, shard int) *Inbox {
	return NewInbox(ws, func(name string) (Blob, error) {
		if p.open++; p.open > maxOpenBlobs {
			return nil, errors.New("too many open files")
		}
		return openBlob{bytes.NewReader(p.blobs[name]), p}, nil
	}, p.parts[shard], Topics{pairs})
}

func TestMailReachesItsShardSorted(t *testing.T) {
	const writers, shards, keys = 100, 3, 3 * Buckets * 10
	rng, p := rand.New(rand.NewPCG(3, 3)), newPost()
	var want, got []pair
	within(t, tight, func(ws *Workspace) {
		for writer := range writers {
			p.write(ws, func(out *Outbox) {
				mail, decoy := pairs.BucketMailer(out, writer), others.BucketMailer(out, writer)
				for range rng.IntN(2000) {
					row := pair{rng.Int64N(keys), int64(len(want))}
					*mail.Add(int(row.Key / 10)), *decoy.Add(0), want = row, pair{}, append(want, row)
				}
			})
		}
	})
	for shard := range shards {
		within(t, tight, func(ws *Workspace) {
			sorted := pairs.Sorted(p.inbox(ws, shard))
			for rows := sorted.Batch(); len(rows) > 0; rows = sorted.Batch() {
				got = append(got, rows...)
			}
		})
	}
	if slices.SortStableFunc(want, func(a, b pair) int { return cmp.Compare(a.Key, b.Key) }); !slices.Equal(got, want) || p.open != 0 {
		t.Fatalf("got %d of %d rows, or in another order; %d blobs are still open", len(got), len(want), p.open)
	}
}

func writeEvens(ws *Workspace, p *post, count int64) {
	p.write(ws, func(out *Outbox) {
		w := pairs.Writer(out, Address{To: 7})
		for i := range count {
			*w.Add() = pair{2 * i, i}
		}
	})
}

func TestTableFindsRowsInAnyOrder(t *testing.T) {
	const count = 50_000
	within(t, tight, func(ws *Workspace) {
		rng, p := rand.New(rand.NewPCG(4, 4)), newPost()
		writeEvens(ws, p, count)
		rows := pairs.Table(p.inbox(ws, 0))
		if rows.Open(6).Len() != 0 || rows.Open(7).Len() != count || rows.Search(-1) != 0 {
			t.Fatal("the table is not where it was addressed")
		}
		for range 2000 {
			if i := rng.Int64N(count); rows.At(i).Value != i || rows.Search(2*i) != i+1 || rows.Search(2*i-1) != i {
				t.Fatalf("row %d is %v, and a search for it ends at %d", i, *rows.At(i), rows.Search(2*i))
			}
		}
	})
}

func TestSearchFromKeepsToOneSender(t *testing.T) {
	const count = 5000
	within(t, tight, func(ws *Workspace) {
		p := newPost()
		for _, sender := range []int64{4, 0, 2} {
			p.write(ws, func(out *Outbox) {
				w := pairs.Writer(out, Address{From: sender})
				for i := range int64(count) {
					*w.Add() = pair{2 * i, sender}
				}
			})
		}
		rows := pairs.Table(p.inbox(ws, 0)).Open(0)
		for sender := range int64(6) {
			for key := int64(-1); key <= 2*count; key += 73 {
				want := (sender + 1) / 2 * count
				if sender%2 == 0 {
					want += min(count, (key+2)/2)
				}
				if got := rows.SearchFrom(sender, key); got != want {
					t.Fatalf("the search for %d from %d ends at %d, want %d", key, sender, got, want)
				}
			}
		}
	})
}

func TestStreamsComeBackWhole(t *testing.T) {
	const count = 5000
	for _, memory := range []int64{1, 3000, ample} {
		within(t, ample, func(ws *Workspace) {
			p := newPost()
			p.write(ws, func(out *Outbox) {
				w, other := pairs.StreamWriter(out, Address{To: 7}, memory), others.Writer(out, Address{})
				for i := range int64(count) {
					*w.Add(), *other.Add() = pair{i * i, i}, pair{}
				}
			})
			var got []pair
			source := pairs.Stream(p.inbox(ws, 0), 7, memory)
			for rows := source(); rows != nil; rows = source() {
				got = append(got, rows...)
			}
			if len(got) != count || slices.ContainsFunc(got, func(p pair) bool { return p.Key != p.Value*p.Value || got[p.Value] != p }) {
				t.Errorf("with %d bytes, %d rows came back, or wrong ones", memory, len(got))
			}
		})
	}
}

func TestFailuresEndTheTask(t *testing.T) {
	p := newPost()
	within(t, ample, func(ws *Workspace) { writeEvens(ws, p, 10_000) })
	read := func(ws *Workspace) error {
		pairs.Each(p.inbox(ws, 0), 7, func(*pair) {})
		return nil
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(cancelled, t.TempDir(), ample, read); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled task returned %v", err)
	}
	p.blobs["blob0"] = p.blobs["blob0"][:1000]
	if err := Run(t.Context(), t.TempDir(), ample, read); err == nil || !strings.Contains(err.Error(), "blob0") {
		t.Errorf("a cut blob gave %v", err)
	}
	err := Run(t.Context(), "no-such-directory", tight, func(ws *Workspace) error {
		NewSpill[pair](ws).Append(make([]pair, 100_000))
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "no-such-directory") {
		t.Errorf("spilling to nowhere gave %v", err)
	}
}

// BenchmarkSort compares the sorter, with its radix passes and gathered reads, with the standard library.
func BenchmarkSort(b *testing.B) {
	rows := randomRows(rand.New(rand.NewPCG(5, 5)), 300_000)
	rand.New(rand.NewPCG(6, 6)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	b.Run("sorter", func(b *testing.B) {
		within(b, ample, func(ws *Workspace) {
			for sorter := NewSorter[wideRow](ws); b.Loop(); {
				sorter.Append(rows)
				sorter.Drain(func(*wideRow) {})
			}
		})
	})
	b.Run("slices", func(b *testing.B) {
		for b.Loop() {
			slices.SortFunc(slices.Clone(rows), func(a, b wideRow) int { return cmp.Compare(a.Key, b.Key) })
		}
	})
}

func TestMisuseIsCaught(t *testing.T) {
	for name, misuse := range map[string]func(*Workspace){
		"a pointer in a row":      func(ws *Workspace) { NewSpill[struct{ name string }](ws) },
		"half a word":             func(*Workspace) { Encode(nil, []int32{1}) },
		"an undeclared input":     func(ws *Workspace) { others.Each(NewInbox(ws, nil, nil, Topics{pairs}), 0, nil) },
		"an undeclared output":    func(ws *Workspace) { others.Writer(NewOutbox(ws, nil, Topics{pairs}), Address{}) },
		"a name with another row": func(ws *Workspace) { Topic[int64](pairs).Writer(NewOutbox(ws, nil, Topics{pairs}), Address{}) },
	} {
		within(t, ample, func(ws *Workspace) {
			defer func() {
				if recover() == nil {
					t.Errorf("%s went unnoticed", name)
				}
			}()
			misuse(ws)
		})
	}
}
