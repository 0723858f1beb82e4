package otf2

import (
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// samplesOf writes a stream's samples as "name=value#step@time".
func samplesOf(t *testing.T, tr trace.Trace, rank trace.Rank, stream int) (samples []string) {
	t.Helper()
	r, batch := trace.WithSamples(tr.NewReader()), make([]trace.Event, 8)
	if err := r.Open(rank, stream); err != nil {
		t.Fatal(err)
	}
	for {
		n, err := r.Read(batch)
		if err != nil || r.Tally().Damage != nil {
			t.Fatal(err, r.Tally().Damage)
		}
		if n == 0 {
			return samples
		}
		for _, e := range batch[:n] {
			if e.Kind != trace.Sample {
				continue
			}
			step := ""
			if e.Step() != trace.NoStep {
				step = fmt.Sprint("#", e.Step())
			}
			samples = append(samples, fmt.Sprintf("%s=%.15g%s@%d", tr.Definitions().Counters[e.Counter].Name, e.Value(), step, e.Time))
		}
	}
}

func TestMetricRecordsYieldSamplesOnlyWhenAsked(t *testing.T) {
	const typeUint64, wide = 4, 20
	for _, e := range []encoding{little, big} {
		member := func(id int, name string, mode u8, exponent int) raw {
			return append(e.record(defString, 100+id, name), e.record(defMetricMember, id, 100+id, -1, u8(3), mode, u8(0), u8(1), exponent, -1)...)
		}
		var manyMembers, manyValues raw
		want := []string{"residual=0.25#-3@1", "energy=7000@2"}
		for i := range wide {
			manyMembers, manyValues = e.fields(manyMembers, 2), e.fields(manyValues, u8(typeUint64), i)
			want = append(want, fmt.Sprintf("energy=%d@3", i*1000))
		}
		files := e.archive([]raw{
			member(0, "residual.step", 17, 0), member(1, "residual", 0, 0), member(2, "energy", 0, 3),
			e.record(defMetricClass, 0, u8(2), 0, 1, u8(2)), e.record(defMetricClass, 1, u8(1), 2, u8(2)),
			e.record(defMetricInstance, 2, 1, 0, u8(0), 0), e.record(defMetricClass, 3, u8(wide), manyMembers, u8(2)),
		},
			e.at(1001, eventMetric, 0, u8(2), u8(typeInt64), -3, u8(typeDouble), int(math.Float64bits(0.25))),
			e.at(1002, eventMetric, 2, u8(1), u8(typeUint64), 7),
			e.at(1002, eventMetric, 99, u8(1), u8(typeUint64), 7),
			e.at(1003, eventMetric, 3, u8(wide), manyValues))
		tr, plain := rankZero(t, files)
		if len(plain.events) != 0 || plain.Records != 4 {
			t.Errorf("unasked, the reader gives %+v", plain)
		}
		if got := samplesOf(t, trace.Shifted(tr, make([]trace.Shift, 3)), 0, 0); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if got := tr.Definitions().Counters; !slices.Equal(got, []trace.Counter{{Name: "residual"}, {Name: "energy", Cumulative: true}}) {
			t.Errorf("the counters are %v", got)
		}
	}
}

func TestSamplesAgreeWithOTF2Print(t *testing.T) {
	anchor := testenv.Shared(t, "traces", "public/otf2/pipit-ping-pong-papi", "traces.otf2")
	printed, err := exec.Command(testenv.Program(t, "otf2-print"), "-L", "1", anchor).Output()
	if err != nil {
		t.Fatal(err)
	}
	var want, got []string
	for _, m := range regexp.MustCompile(`\("(PAPI_\w+)" <\d+>; UINT64; (\d+)\)`).FindAllStringSubmatch(string(printed), -1) {
		want = append(want, m[1]+"="+m[2])
	}
	withoutTime := regexp.MustCompile(`@.*`)
	for _, sample := range samplesOf(t, mustOpen(t, anchor), 1, 0) {
		got = append(got, withoutTime.ReplaceAllString(sample, ""))
	}
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
