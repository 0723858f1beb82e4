package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fields encodes records: numbers, and texts.
func fields(values ...any) (data []byte) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
		} else {
			data = binary.AppendUvarint(data, uint64(value.(int)))
		}
	}
	return data
}

func blockOf(stream uint32, complete int, records []byte) []byte {
	le := binary.LittleEndian
	head := le.AppendUint64(le.AppendUint32(le.AppendUint32(nil, stream), uint32(len(records))), uint64(complete))
	return append(le.AppendUint64(head, 0), records...)
}

func journalOf(t testing.TB, rank uint32, clock uint64, start int64, blocks ...[]byte) []byte {
	h := header{Rank: rank, Ranks: 2, ClockID: clock, Start: start}
	copy(h.Magic[:], magic)
	data, err := binary.Append(nil, binary.LittleEndian, h)
	check(t, err)
	return append(data, bytes.Join(blocks, nil)...)
}

func recordingOf(t testing.TB, journals ...[]byte) string {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, Subdirectory), 0o750))
	check(t, os.WriteFile(filepath.Join(dir, Subdirectory, ExcludeFile), nil, 0o600))
	for rank, data := range journals {
		check(t, os.WriteFile(filepath.Join(dir, Subdirectory, fmt.Sprint(rank, "-of-2")), data, 0o600))
	}
	return dir
}

// oneMessage has rank 1 on a clock that is 7,000 ns ahead at first, and 100 ns more 1,000 ns later.
func oneMessage(t testing.TB) (sender, receiver []byte) {
	calls := fields(defineCall, 1, "MPI_Send_c", defineCall, 2, "MPI_Recv", defineComm, 3, 99, 0, 1, 2, -1, 2, 0, 0)
	return journalOf(t, 0, 1, 1000,
			blockOf(streamDefinitions, 0, slices.Concat(calls, fields(defineClock, 2, 8000, -7000))),
			blockOf(0, 1400, fields(recordTime, 1000, recordRegion, 0, "step", recordProbe, 0, 0, 5, "p",
				recordTime, 200, recordEnter, 1, 0, recordSend, 3, 1, 5, 0, 64, recordTime, 100, recordLeave)),
			blockOf(streamDefinitions, 0, fields(defineClock, 2, 9000, -7100)), blockOf(streamEnded, 0, nil)),
		journalOf(t, 1, 2, 8000,
			blockOf(streamDefinitions, 0, calls),
			blockOf(0, 8400, fields(recordTime, 8000, recordEnter, 2, 0, recordAwait, 3, 0, 0, 0, 1)),
			blockOf(0, 8500, fields(recordTime, 500, recordReceived, 3, 2, 5, 0, 64, recordLeave)), blockOf(streamEnded, 0, nil))
}

func load(t testing.TB, dir string) otf2write.Whole {
	tr, err := otf2.Open(filepath.Join(dir, anchorFile))
	check(t, err)
	whole, err := otf2write.Load(tr)
	check(t, err)
	return whole
}

func TestConversionCorrectsOffsetAndDrift(t *testing.T) {
	sender, receiver := oneMessage(t)
	dir := recordingOf(t, sender, receiver)
	warnings, err := Convert(t.Context(), dir)
	check(t, err)
	whole := load(t, dir)
	send, receive := whole.Events[0][0][2], whole.Events[1][0][1]
	if len(warnings) > 0 || send.Time != 200 || send.Peer != 1 || send.Tag != 4 || whole.Region(whole.Events[0][0][1].Region).Name != "MPI_Send" {
		t.Errorf("the send is %+v, with warnings %v", send, warnings)
	}
	if receive.Time != 450 || receive.Peer != 0 || receive.Comm != send.Comm {
		t.Errorf("the receive is %+v", receive)
	}
}

func TestFollowingByteByByteGivesTheSameEvents(t *testing.T) {
	sender, receiver := oneMessage(t)
	follow := func(step int) (all [2][]trace.Event, waited bool) {
		dir := recordingOf(t, sender[:0], receiver[:headerSize])
		f, err := Follow(dir)
		check(t, err)
		for n, ended := step, false; !ended; n += step {
			for rank, data := range [][]byte{sender[:min(n, len(sender))], receiver[:min(max(n, headerSize), len(receiver))]} {
				check(t, os.WriteFile(filepath.Join(dir, Subdirectory, fmt.Sprint(rank, "-of-2")), data, 0o600))
			}
			_, err := f.Poll(trace.MaxTicks, func(rank trace.Rank, _ int, events []trace.Event) { all[rank] = append(all[rank], events...) })
			check(t, err)
			_, ended = f.Horizon()
			if ranks := f.Ranks(); len(ranks) > 0 && len(ranks[1].Calls) > 0 && ranks[1].Calls[0].Open {
				waited = ranks[1].Complete == 400 && ranks[1].Calls[0].Awaits[0] == Await{Kind: trace.Receive, Comm: 2, Peer: trace.NoRank, Tag: AnyTag}
			}
		}
		for _, events := range all {
			for i := range events {
				events[i].Region = trace.RegionID(len(f.Region(events[i].Region).Name) * int(1-min(events[i].Kind/2, 1)))
			}
		}
		return all, waited
	}
	slowly, waited := follow(1)
	atOnce, _ := follow(1000)
	if !waited || len(atOnce[0]) != 6 || !slices.Equal(slowly[0], atOnce[0]) || !slices.Equal(slowly[1], atOnce[1]) {
		t.Errorf("saw the wait: %v\n%v\n%v", waited, slowly, atOnce)
	}
}

func TestConversionCatchesUpWithAJournalThatHasGrown(t *testing.T) {
	sender, receiver := oneMessage(t)
	dir := recordingOf(t, sender, receiver[:len(receiver)-blockSize-3])
	warnings, err := Convert(t.Context(), dir)
	if check(t, err); len(warnings) != 1 || !strings.Contains(warnings[0], "breaks off") || len(load(t, dir).Events[1][0]) != 2 {
		t.Errorf("a cut journal gives %v and %v", warnings, load(t, dir).Events[1])
	}
	check(t, os.WriteFile(filepath.Join(dir, Subdirectory, "1-of-2"), receiver, 0o600))
	_, err = Convert(t.Context(), dir)
	if check(t, err); len(load(t, dir).Events[1][0]) != 3 {
		t.Errorf("the whole journal gives %v", load(t, dir).Events[1])
	}
	if _, err := Convert(t.Context(), recordingOf(t)); !errors.Is(err, ErrEmpty) {
		t.Errorf("no journals give %v", err)
	}
}

func TestShortGapsAreSharedOutAsTheirPoolIs(t *testing.T) {
	f, err := Follow(recordingOf(t))
	check(t, err)
	f.defs.Regions = make([]trace.Region, 3)
	main := f.names.root.child(0)
	first, second := main.child(1), main.child(2)
	spent, j := map[trace.RegionID]trace.Ticks{}, &rankJournal{f: f}
	f.emit = func(_ trace.Rank, _ int, events []trace.Event) {
		for _, e := range events {
			spent[e.Region] += map[trace.Kind]trace.Ticks{trace.Enter: -e.Time, trace.Leave: e.Time}[e.Kind]
		}
	}
	j.threads = []*thread{newThread(j, 0)}
	// Each gap of 1 ms spends a quarter in first. Every fifth has a sample.
	play := func() {
		clear(spent)
		th := j.threads[0]
		for gap := range trace.Ticks(2000) {
			th.now = gap * 1e6
			th.passThrough(main)
			if quarter := gap / 5 % 4; gap%5 == 4 {
				th.now += quarter*250e3 + 100e3
				th.sample(sample{at: th.now, stack: stack{path: []*callPath{first, second, second, second}[quarter]}})
			}
		}
		th.now = 2000e6
		th.finish()
	}
	play()
	if spent[1] < 490e6 || spent[1] > 520e6 || spent[1]+spent[2] != 1996e6 {
		t.Errorf("the first reading gives %v", spent)
	}
	j.rewind()
	if play(); spent[1] != 500e6 || spent[2] != 1500e6 {
		t.Errorf("the second reading gives %v", spent)
	}
}

func TestASampleDoesNotMoveItsGapAmongLongerOnes(t *testing.T) {
	f, err := Follow(recordingOf(t))
	check(t, err)
	f.defs.Regions = make([]trace.Region, 3)
	main := f.names.root.child(0)
	spent, j := map[trace.RegionID]trace.Ticks{}, &rankJournal{f: f}
	f.emit = func(_ trace.Rank, _ int, events []trace.Event) {
		for _, e := range events {
			spent[e.Region] += map[trace.Kind]trace.Ticks{trace.Enter: -e.Time, trace.Leave: e.Time}[e.Kind]
		}
	}
	// Nine gaps of 10 us in one function follow each of 100 us in another. A sample comes after 4 ms of work, and takes 90 us.
	th, untilSample := newThread(j, 0), trace.Ticks(4e6)
	for gap := range 200_000 {
		th.passThrough(main)
		length, in := trace.Ticks(10e3), main.child(1)
		if gap%10 == 0 {
			length, in = 100e3, main.child(2)
		}
		if th.now, untilSample = th.now+length, untilSample-length; untilSample <= 0 {
			th.sample(sample{at: th.now, stack: stack{path: in}})
			th.now, untilSample = th.now+90e3, untilSample+4e6+7919
		}
	}
	th.finish()
	if share := float64(spent[2]) / float64(spent[0]); share < 0.48 || share > 0.58 {
		t.Errorf("the longer function has %.2f of the time, want 10/19", share)
	}
}

func FuzzConvert(f *testing.F) {
	sender, receiver := oneMessage(f)
	f.Add(sender[headerSize:])
	f.Add(blockOf(0, 0, fields(recordStack, 1, 1, 77, recordSample, 0, 1, 77, recordFunction, 5, 1, recordPause, 0, recordFunctionEnd,
		recordResume, recordEnter, 0, 1, recordCollective, 1, 1, 2, 0, 8, 8, recordThreadEnd, recordRegionEnd, "x")))
	f.Add(slices.Concat(blockOf(streamDefinitions, 0, fields(defineCode, 1, 3, "f\n/a.py", definePeakMemory, 9, defineBlocked, 0, 2000, 10, 77, 4096, 2048, 0, 1, 3, 77, 1, 65537)),
		blockOf(0, 3000, fields(recordTime, 1000, recordRegion, 0, "r", recordCounters, 5, 6, recordWeight, 9, recordWords, 4096, 2048, 0, 1, 3, 77, recordSample, 0, 3, 77, 0, 65537))))
	for i := headerSize; i < len(sender); i += 7 {
		damaged := slices.Clone(sender)
		damaged[i] ^= 0x93
		f.Add(damaged[headerSize:])
	}
	f.Fuzz(func(t *testing.T, blocks []byte) {
		dir := recordingOf(t, slices.Concat(sender[:headerSize], blocks), receiver)
		if _, err := splitInParts(t, dir); err != nil && !strings.Contains(err.Error(), dir) {
			t.Errorf("the error names no file: %v", err)
		}
		if _, err := Convert(t.Context(), dir); err == nil {
			load(t, dir)
		} else if !strings.Contains(err.Error(), dir) {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
