package gpu

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/replay"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
	"longpole/internal/trace"
)

var queueKinds = []trace.Kind{
	trace.Launch, trace.WorkBegin, trace.WorkEnd, trace.RecordEvent, trace.StreamWait, trace.JoinCommunication, trace.Synchronise, trace.Enter, trace.Leave,
}

// garble drops, adds and changes a lane's events, and shifts or coarsens its clock. Times still never decrease.
func garble(random *rand.Rand, events []trace.Event, regions int) (garbled []trace.Event) {
	shift, grain := trace.Ticks(0), []trace.Ticks{1, 1, 1, 200 * sim.Microsecond}[random.IntN(4)]
	if random.IntN(3) == 0 {
		shift = trace.Ticks(random.IntN(200)-100) * sim.Microsecond
	}
	for _, e := range events {
		e.Time = (e.Time + shift) / grain * grain
		switch random.IntN(16) {
		case 0:
			continue
		case 1:
			garbled = append(garbled, e)
		case 2, 3:
			garbled = append(garbled, e)
			e.Kind, e.Region = queueKinds[random.IntN(len(queueKinds))], trace.RegionID(random.IntN(regions))
			fallthrough
		case 4:
			if slices.Contains(queueKinds, e.Kind) {
				e.Request = []uint64{0, e.Request, random.Uint64N(30), math.MaxUint64, 1 << 63}[random.IntN(5)]
				e.Peer, e.Tag = []int32{random.Int32N(9) - 2, math.MaxInt32, math.MinInt32}[random.IntN(5)%3], random.Uint32N(7)
			}
		}
		garbled = append(garbled, e)
	}
	if random.IntN(10) == 0 {
		return garbled[:random.IntN(len(garbled)+1)/2*random.IntN(2)]
	}
	return garbled
}

func TestGarbledQueuesGiveSaneFigures(t *testing.T) {
	eachRandomProgram(t, func(t *testing.T, p gpusim.Program) {
		tr, random := simulate(t, p).Trace(), rand.New(rand.NewPCG(p.Seed, 7))
		for _, lanes := range tr.Events {
			for thread := range lanes {
				lanes[thread] = garble(random, lanes[thread], len(tr.Defs.Regions))
			}
		}
		o := analyseEvents(t, tr, 1, enoughMemory)
		for m, cells := range o.cells {
			for at, value := range cells {
				if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
					t.Errorf("%s at %v is %v", m.Name(), at, value)
				}
			}
		}
		if !reflect.DeepEqual(analyseEvents(t, tr, p.Ranks, enoughMemory).cells, o.cells) {
			t.Errorf("%d shards give other cells than one", p.Ranks)
		}
		all := make([]int, len(o.job.Tree))
		for path := range all {
			all[path] = path
		}
		faster := replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: all, Keep: 0.5}, {Kind: replay.CutSynchronisations, Paths: all}}, Traced: true}
		if ends, _ := analysistest.Replay(t, o.job, replay.Scenario{}, faster); !(ends[1][0] <= ends[0][0]+10) {
			t.Errorf("less work ends at %.0f, and all of it at %.0f", ends[1][0], ends[0][0])
		}
	})
}
