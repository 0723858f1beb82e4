package table

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

// chunked is a blob in memory that keeps its writes apart, and lends only within one.
type chunked struct {
	data  []byte
	ends  []int
	reads *int
}

func (c *chunked) Write(p []byte) (int, error) {
	c.data = append(c.data, p...)
	c.ends = append(c.ends, len(c.data))
	return len(p), nil
}

func (c *chunked) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(c.data).ReadAt(p, offset)
}

func (c *chunked) Close() error { return nil }

func (c *chunked) Bytes(offset, length int64) []byte {
	*c.reads++
	write, _ := slices.BinarySearch(c.ends, int(offset)+1)
	return c.data[offset:min(int(offset+length), c.ends[write])]
}

// sortingOffice has the blobs of tasks among many shards.
type sortingOffice struct {
	blobs map[string]*chunked
	reads int
}

const manyShards = 200

func (o *sortingOffice) write(t *testing.T, memory int64, own int, write func(*Outbox)) (name string, sections []Section) {
	name, blob := fmt.Sprint("blob", len(o.blobs)), &chunked{reads: &o.reads}
	within(t, memory, func(ws *Workspace) {
		out := NewOutbox(ws, blob, Topics{pairs, others})
		out.Among(own, manyShards)
		write(out)
		sections, _ = out.Finish()
	})
	o.blobs[name] = blob
	return name, sections
}

func (o *sortingOffice) open(name string) (Blob, error) { return o.blobs[name], nil }

// The writers mail so many rounds of a row to every shard, and a stream to one.
const writers, rounds, streamShard, streamRows = 3, 12, 37, 40

func mailToAll(out *Outbox, writer int) {
	mail, stream := pairs.ShardMailer(out, writer), others.StreamWriter(out, Address{Shard: streamShard, From: int64(writer)}, 1)
	for round := range rounds {
		for shard := range manyShards {
			*mail.Add(shard) = pair{int64(shard), int64(writer*rounds + round)}
		}
		mail.Flush()
	}
	for i := range streamRows {
		*stream.Add() = pair{streamShard, int64(writer*streamRows + i)}
	}
}

func (o *sortingOffice) expectMail(t *testing.T, shard int, parts []Part) {
	t.Helper()
	within(t, ample, func(ws *Workspace) {
		in := NewInbox(ws, o.open, parts, Topics{pairs, others})
		expect := func(source Source[pair], count int) {
			var got, want []pair
			for rows := source(); rows != nil; rows = source() {
				got = append(got, rows...)
			}
			for i := range count {
				want = append(want, pair{int64(shard), int64(i)})
			}
			if !slices.Equal(got, want) {
				t.Fatalf("shard %d got %v", shard, got)
			}
		}
		if expect(pairs.Source(in, 0), writers*rounds); shard == streamShard {
			expect(others.Stream(in, 0, 1), writers*streamRows)
		}
	})
}

func TestMailForManyShardsArrivesWithOrWithoutForwarding(t *testing.T) {
	groups := Groups(manyShards)
	for _, memory := range []int64{tight, ample} {
		o, direct, shared := &sortingOffice{blobs: map[string]*chunked{}}, map[int][]Part{}, map[int][]Part{}
		for writer := range writers {
			name, sections := o.write(t, memory, writer, func(out *Outbox) { mailToAll(out, writer) })
			if len(sections) != groups+1 {
				t.Fatalf("a task has %d sections, want its own and one for each of %d groups", len(sections), groups)
			}
			for _, s := range sections {
				to := direct
				if s.Shared {
					to = shared
				}
				to[s.Shard] = append(to[s.Shard], Part{Blob: name, Offset: s.Offset, Length: s.Length, Shared: s.Shared})
			}
		}
		for _, group := range []int{1, streamShard % groups, groups - 1} {
			o.reads = 0
			name, sections := o.write(t, memory, group, func(out *Outbox) { out.Forward(o.open, shared[group]) })
			// Mail that its writer could hold to the end takes one read, and its index another.
			if memory == ample && group != streamShard%groups && o.reads != 2*writers {
				t.Errorf("forwarding the mail of %d writers took %d reads", writers, o.reads)
			}
			for i, s := range sections {
				if s.Shared || s.Shard != group+i*groups {
					t.Fatalf("section %d of group %d is %+v", i, group, s)
				}
				o.expectMail(t, s.Shard, append(direct[s.Shard], Part{Blob: name, Offset: s.Offset, Length: s.Length}))
				own := slices.Clone(shared[group])
				for p := range own {
					own[p].Shard = s.Shard
				}
				o.expectMail(t, s.Shard, append(own, direct[s.Shard]...))
			}
		}
	}
}

func TestLargeMailKeepsItsOwnSection(t *testing.T) {
	const neighbour = 77
	o := &sortingOffice{blobs: map[string]*chunked{}}
	_, sections := o.write(t, ample, 0, func(out *Outbox) {
		mailToAll(out, 0)
		w := pairs.Writer(out, Address{Shard: neighbour})
		for i := range int64(5000) {
			*w.Add() = pair{i * i, i}
		}
	})
	sections = slices.DeleteFunc(sections, func(s Section) bool { return s.Shared })
	if len(sections) != 2 || sections[0].Shard != 0 || sections[1].Shard != neighbour {
		t.Errorf("the sections for single shards are %+v", sections)
	}
}

func TestAMailerKeepsNothingForUnusedBoxes(t *testing.T) {
	within(t, ample, func(ws *Workspace) {
		mail := pairs.BucketMailer(NewOutbox(ws, &bytes.Buffer{}, Topics{pairs}), 0)
		*mail.Add(4095 * Buckets) = pair{}
		if shelves := slices.DeleteFunc(slices.Clone(mail.shelves), func(s *[shelfBoxes][]pair) bool { return s == nil }); len(shelves) != 1 {
			t.Errorf("one row takes %d shelves", len(shelves))
		}
	})
}
