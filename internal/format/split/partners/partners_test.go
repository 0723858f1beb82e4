package partners_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/split/partners"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

const us, ms trace.Ticks = 1000, 1_000_000

// allReduces gives two members' records of like collectives, which come every gap and end together. Each is numbered truly.
func allReduces(count int, gap, jitter trace.Ticks, seed uint64) (a, b []partners.Collective) {
	random := rand.New(rand.NewPCG(seed, 1))
	some := func(most trace.Ticks) trace.Ticks { return trace.Ticks(random.Int64N(int64(most) + 1)) }
	var end trace.Ticks
	for i := range int64(count) {
		end += gap + some(jitter)
		for _, list := range []*[]partners.Collective{&a, &b} {
			span := trace.Span{From: end - gap/4 - some(jitter/4), To: end + some(jitter/50)}
			*list = append(*list, partners.Collective{Number: i, Span: span, Kind: int64(trace.AllReduce), Size: 64})
		}
	}
	return a, b
}

// recorded renumbers a list from 0, and moves its clock.
func recorded(list []partners.Collective, skew trace.Ticks) []partners.Collective {
	list = slices.Clone(list)
	for i := range list {
		list[i].Number, list[i].From, list[i].To = int64(i), list[i].From+skew, list[i].To+skew
	}
	return list
}

// matches counts the collectives of b that Align pairs, and fails for any wrong pair.
func matches(t *testing.T, a, b []partners.Collective, skew trace.Ticks) (count int) {
	t.Helper()
	for _, run := range partners.Align(recorded(a, 0), recorded(b, skew)) {
		for i := max(0, run.From, -run.Offset); i < min(run.To, int64(len(b)), int64(len(a))-run.Offset); i++ {
			if count++; a[i+run.Offset].Number != b[i].Number {
				t.Fatalf("with a skew of %d, collective %d is paired with %d", skew, b[i].Number, a[i+run.Offset].Number)
			}
		}
	}
	return count
}

func TestAlignFindsTheOffsetWhateverTheClocks(t *testing.T) {
	for seed := range uint64(20) {
		for _, skew := range []trace.Ticks{0, 2200 * us, -7 * ms} {
			for _, gap := range []trace.Ticks{200 * us, 2 * ms, 40 * ms} {
				a, b := allReduces(300, gap, gap/4, seed)
				if got := matches(t, a[:290], b[seed:], skew); got != 290-int(seed) {
					t.Errorf("seed %d, skew %d, gap %d: %d are paired", seed, skew, gap, got)
				}
				if got := matches(t, a[seed:], b[:280], skew); got != 280-int(seed) {
					t.Errorf("seed %d, skew %d, gap %d: %d are paired with a late reference", seed, skew, gap, got)
				}
			}
		}
	}
}

func TestAlignInAPerfectlyRegularRun(t *testing.T) {
	a, b := allReduces(40, 2*ms, 0, 0)
	if got := matches(t, a, b[3:], 0); got != 37 {
		t.Errorf("%d are paired on one clock", got)
	}
	if got := matches(t, a, b, 2200*us); got != 40 {
		t.Errorf("%d are paired of two whole recordings", got)
	}
	if got := matches(t, a, b[3:], ms); got != 0 {
		t.Errorf("%d are paired, although two offsets fit equally well", got)
	}
}

func TestAlignGoesOnAfterALostRecord(t *testing.T) {
	for _, lost := range []int{5, 100} {
		a, b := allReduces(200, ms, ms/2, 1)
		if got := matches(t, a, slices.Delete(slices.Clone(b), lost, lost+1), 3*ms); got < 170 {
			t.Errorf("%d are paired when the member lacks %d", got, lost)
		}
		if got := matches(t, slices.Delete(a, lost, lost+1), b, 3*ms); got < 170 {
			t.Errorf("%d are paired when the reference lacks %d", got, lost)
		}
	}
}

func TestAlignRefusesWhatDoesNotFit(t *testing.T) {
	a, b := allReduces(50, 10*ms, 10*ms, 1)
	_, other := allReduces(50, 10*ms, 10*ms, 2)
	larger := slices.Clone(b)
	for i := range larger {
		larger[i].Size++
	}
	for name, member := range map[string][]partners.Collective{"another size": larger, "a later time": recorded(b, 5000*ms), "other times": other[:40]} {
		if runs := partners.Align(a, member); runs != nil {
			t.Errorf("%s gives %v", name, runs)
		}
	}
}

// pair takes ends such as "0>? 10 20" (rank 0 sends to an unknown peer from 10 to 20 ms) or "1<0 5 20", and returns their peers.
func pair(t *testing.T, ranks []partners.Recording, words ...string) string {
	ends := make([]partners.Endpoint, len(words))
	for i, word := range words {
		var side, peer rune
		var from, to float64
		if _, err := fmt.Sscanf(word, "%d%c%c %g %g", &ends[i].Rank, &side, &peer, &from, &to); err != nil {
			t.Fatal(err)
		}
		ends[i].Span, ends[i].Peer = trace.Span{From: trace.Ticks(from * 1e6), To: trace.Ticks(to * 1e6)}, trace.Rank(peer-'0')
		if side == '>' {
			ends[i].Side = partners.Sends
		}
		if peer == '?' {
			ends[i].Peer = trace.NoRank
		}
	}
	partners.Pair(ends, ranks, everyone(len(ranks)))
	var peers strings.Builder
	for _, e := range ends {
		peers.WriteByte("?0123"[e.Peer+1])
	}
	return peers.String()
}

func everyone(ranks int) func(int64) []trace.Rank {
	return func(int64) []trace.Rank { return []trace.Rank{0, 1, 2, 3}[:ranks] }
}

func TestPair(t *testing.T) {
	all := slices.Repeat([]partners.Recording{{Span: trace.Span{To: 1000 * ms}}}, 4)
	atOnce := []string{"0>? 50 60", "1<? 50 60", "2>? 50 60", "3<? 50 60"}
	for _, c := range []struct {
		name, want string
		ranks      []partners.Recording
		ends       []string
	}{
		{"one message", "20", all, []string{"0>? 10 20", "2<? 19 21"}},
		{"two at once", "????", all, atOnce},
		{"two at once, on known routes", "10321032", all, append([]string{"0>? 1 2", "1<? 1 2", "2>? 20 21", "3<? 20 21"}, atOnce...)},
		{"elimination", "1032", all, []string{"0>? 10 10.5", "1<? 5 11", "2>? 5 12", "3<? 11 12"}},
		{"two of one route at once", "1100", all, []string{"0>? 10 20", "0>? 11 20", "1<? 12 20", "1<? 13 20"}},
		{"a ring in which one rank waits late", "??????", all, []string{"0>? 1 60", "0<? 1 60", "1>? 40 41", "1<? 40 41", "2>? 1 41", "2<? 1 41"}},
		{"a receive too many", "???", all, []string{"0>? 10 20", "1<? 10 20", "2<? 10 20"}},
		{"a missing rank", "??", append(all[:3:3], partners.Recording{}), []string{"0>? 10 20", "2<? 19 21"}},
		{"two ranks", "10", all[:2], []string{"0>? 10 11", "1<? 5 90"}},
		{"from anyone", "20", all, []string{"0>2 10 20", "2<? 19 21"}},
		{"edges of the recordings", "?1100?", all, []string{"0>1 1 2", "0>1 100 110", "0>1 200 230", "1<0 105 110", "1<0 220 230", "1<0 400 410"}},
		{"sends that do not wait", "1100", all, []string{"0>1 1 2", "0>1 3 4", "1<0 200 201", "1<0 400 401"}},
		{"a peer without records", "?", all, []string{"0>1 1 2"}},
	} {
		if got := pair(t, c.ranks, c.ends...); got != c.want {
			t.Errorf("%s: the peers are %s, want %s", c.name, got, c.want)
		}
	}
}

// In each step of this pipeline, a stage passes four batches to the next, and then four back.
func TestPairInARecordedPipeline(t *testing.T) {
	for _, run := range []string{"gloo-slow-stage", "gloo-slow-stage-fixed"} {
		var ends []partners.Endpoint
		var want []trace.Rank
		ranks := make([]partners.Recording, 4)
		for rank := range trace.Rank(4) {
			var counts [2]int
			for _, e := range readGloo(t, testenv.Shared(t, "traces", "pytorch", run, fmt.Sprintf("rank%d.pt.trace.json.gz", rank)), &ranks[rank].Span) {
				peer := rank - 1
				if forward := counts[e.Side]%8 < 4; rank == 0 || rank < 3 && forward == (e.Side == partners.Sends) {
					peer = rank + 1
				}
				counts[e.Side]++
				ends, want = append(ends, partners.Endpoint{Message: e, Rank: rank}), append(want, peer)
			}
		}
		if outcome := partners.Pair(ends, ranks, everyone(4)); outcome.Unnamed != 192 || outcome.Inferred != 192 {
			t.Errorf("%s: %+v", run, outcome)
		}
		for i, e := range ends {
			if e.Peer != want[i] {
				t.Errorf("%s: %+v should have the peer %d", run, e, want[i])
			}
		}
	}
}

func readGloo(t *testing.T, path string, steps *trace.Span) (ends []partners.Message) {
	packed, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close() //nolint:errcheck // It was only read.
	type record struct {
		Name    string
		TS, Dur float64
	}
	var file struct{ TraceEvents []record }
	text, err := gzip.NewReader(packed)
	if err == nil {
		err = json.NewDecoder(text).Decode(&file)
	}
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(file.TraceEvents, func(a, b record) int { return int(1000 * (a.TS - b.TS)) })
	var posted trace.Ticks
	for _, r := range file.TraceEvents {
		switch from, to := trace.Ticks(r.TS*1000), trace.Ticks((r.TS+r.Dur)*1000); {
		case strings.HasPrefix(r.Name, "ProfilerStep"):
			if steps.To = to; steps.From == 0 {
				steps.From = from
			}
		case strings.HasPrefix(r.Name, "c10d::"):
			posted = from
		case r.Name == "gloo:send":
			ends = append(ends, partners.Message{Span: trace.Span{From: posted, To: to}, Peer: trace.NoRank, Side: partners.Sends})
		case r.Name == "gloo:recv":
			ends = append(ends, partners.Message{Span: trace.Span{From: posted, To: to}, Peer: trace.NoRank})
		}
	}
	return ends
}
