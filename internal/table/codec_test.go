package table

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type wideRow struct {
	Key, Constant, Small, Any, Rare int64
	Float                           float64
}

func randomRows(rng *rand.Rand, n int) []wideRow {
	rows, key, anyBits := make([]wideRow, n), rng.Int64(), rng.UintN(64)
	for i := range rows {
		key += rng.Int64N(1 << 20)
		rows[i] = wideRow{Key: key, Constant: -7, Small: rng.Int64N(256) - 128, Any: int64(rng.Uint64()) >> anyBits, Float: rng.NormFloat64()}
	}
	// One value that no sample of the first rows would foresee.
	rows[rng.IntN(n)].Rare = int64(rng.Uint64()) >> rng.UintN(64)
	return rows
}

func TestBlocksKeepEveryValue(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		rows := randomRows(rng, 1+rng.IntN(200))
		got, err := Decode[wideRow](nil, Encode(nil, rows))
		if err != nil || !slices.Equal(got, rows) {
			t.Fatalf("%d rows came back as %d, error %v", len(rows), len(got), err)
		}
	}
}

func TestCutBlocksAreRefused(t *testing.T) {
	block := Encode(nil, randomRows(rand.New(rand.NewPCG(2, 2)), 20))
	for size := range len(block) {
		if _, err := Decode[wideRow](nil, block[:size:size]); err == nil {
			t.Fatalf("%d of %d bytes were accepted", size, len(block))
		}
	}
	if _, err := Decode[int64](nil, block); err == nil {
		t.Fatal("a block of another type of row was accepted")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(nil, randomRows(rand.New(rand.NewPCG(3, 3)), 9)))
	f.Fuzz(func(t *testing.T, block []byte) {
		rows, err := Decode[[6]int64](nil, block)
		if err != nil {
			return
		}
		if again, err := Decode[[6]int64](nil, Encode(nil, rows)); err != nil || !slices.Equal(again, rows) {
			t.Fatalf("accepted rows do not survive encoding: %v", err)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	rows := randomRows(rand.New(rand.NewPCG(4, 4)), rowsPerPage[wideRow]())
	block := Encode(nil, rows)
	run := func(name string, work func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*pageWords), "ns/value")
		})
	}
	run("encode", func() { block = Encode(block[:0], rows) })
	run("decode", func() { rows, _ = Decode(rows, block) })
}
