package partition

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func evenWeights(ranks int) []int64 { return slices.Repeat([]int64{1000}, ranks) }

func inOrder(ranks int) []int {
	order := make([]int, ranks)
	for i := range order {
		order[i] = i
	}
	return order
}

// groupsBy puts the rank at each place of order in the group that key gives the place.
func groupsBy(order []int, key func(place int) int) [][]int {
	var groups [][]int
	for place, rank := range order {
		for key(place) >= len(groups) {
			groups = append(groups, nil)
		}
		groups[key(place)] = append(groups[key(place)], rank)
	}
	return groups
}

func allToAll(groups [][]int, messages int64) (edges []Edge) {
	for _, members := range groups {
		for _, from := range members {
			for _, to := range members {
				edges = append(edges, Edge{from, to, messages})
			}
		}
	}
	return edges
}

func halo(grid Grid) (edges []Edge) {
	for _, a := range grid.axes() {
		for point, rank := range grid.Ranks {
			if a.coordinate(int32(point)) > 0 {
				neighbour := grid.Ranks[point-int(a.stride)]
				edges = append(edges, Edge{rank, neighbour, 1}, Edge{neighbour, rank, 1})
			}
		}
	}
	return edges
}

// sample keeps what 32 ranks send.
func sample(random *rand.Rand, edges []Edge, ranks int) []Edge {
	senders := random.Perm(ranks)[:32]
	return slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return !slices.Contains(senders, e.From) })
}

func contiguous(in Input) []int32 { return Split(Input{Weights: in.Weights, Shards: in.Shards}) }

func randomInput(random *rand.Rand) Input {
	width, height := 1+random.IntN(14), 1+random.IntN(14)
	ranks := width * height
	in := Input{Weights: make([]int64, ranks), Shards: 1 + random.IntN(1+random.IntN(ranks))}
	spread := []float64{0, 0.1, 1, 4, 12}[random.IntN(5)]
	for rank := range in.Weights {
		in.Weights[rank] = int64(min(1000*math.Exp(spread*random.NormFloat64()), 1<<62))
	}
	order, anyRank := random.Perm(ranks), func() int { return random.IntN(ranks+2) - 1 }
	for range random.IntN(4) {
		k := 1 + random.IntN(ranks)
		in.Groups = append(in.Groups, groupsBy(order, func(i int) int { return i % k })...)
		in.Groups = append(in.Groups, []int{anyRank(), anyRank(), anyRank()})
	}
	if random.IntN(2) == 0 {
		order[random.IntN(ranks)] = anyRank()
		in.Grids = []Grid{{[]int{width, height}, order}, {[]int{width + 1, math.MaxInt}, order}, {}}
	}
	for range ranks * random.IntN(2) {
		in.Nodes = append(in.Nodes, random.IntN(5)-1)
	}
	for range random.IntN(30) {
		in.Traffic = append(in.Traffic, Edge{anyRank(), anyRank(), random.Int64N(100) - 1})
	}
	return in
}

func TestPromisesHoldForRandomInputs(t *testing.T) {
	for seed := range uint64(4000) {
		in := randomInput(rand.New(rand.NewPCG(seed, 1)))
		shardOf := Split(in)
		if !slices.Equal(shardOf, Split(in)) {
			t.Fatalf("seed %d: two calls differ", seed)
		}
		if err := checkBalance(in, shardOf); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if got, plain := crossing(shardOf, in.Traffic), crossing(contiguous(in), in.Traffic); got > plain {
			t.Fatalf("seed %d: %v messages cross, but only %v between contiguous blocks", seed, got, plain)
		}
	}
}

func checkBalance(in Input, shardOf []int32) error {
	loads, sizes := make([]float64, in.Shards), make([]int, in.Shards)
	var total, heaviestSharing float64
	for rank, shard := range shardOf {
		loads[shard] += float64(max(in.Weights[rank], 1))
		sizes[shard]++
		total += float64(max(in.Weights[rank], 1))
	}
	mean := total / float64(in.Shards)
	for rank, shard := range shardOf {
		w := float64(max(in.Weights[rank], 1))
		if w > 1.000001*mean && sizes[shard] > 1 {
			return fmt.Errorf("rank %d weighs more than a shard's share, but is not alone", rank)
		}
		if w < mean {
			heaviestSharing = max(heaviestSharing, w)
		}
	}
	for shard, load := range loads {
		if sizes[shard] == 0 || sizes[shard] > 1 && load > 1.000001*max(1.1*mean, mean+heaviestSharing) {
			return fmt.Errorf("shard %d has %d ranks and weight %v, against a mean of %v", shard, sizes[shard], load, mean)
		}
	}
	return nil
}

func TestTheFamilyThatCarriesTheTrafficStaysTogether(t *testing.T) {
	const side, ranks = 12, 12 * 12 * 12
	random := rand.New(rand.NewPCG(2, 2))
	for name, order := range map[string][]int{"in order": inOrder(ranks), "at random": random.Perm(ranks)} {
		rows := groupsBy(order, func(i int) int { return i / (3 * side) })
		columns := groupsBy(order, func(i int) int { return i % (3 * side) })
		cases := map[string]struct{ used, unused [][]int }{"columns": {columns, rows}}
		if name == "in order" {
			x := groupsBy(order, func(i int) int { return i / side })
			y := groupsBy(order, func(i int) int { return i%side + i/side/side*side })
			z := groupsBy(order, func(i int) int { return i % (side * side) })
			uneven := groupsBy(order, func(i int) int { return i % 41 })
			cases["pencils"] = struct{ used, unused [][]int }{z, slices.Concat(x, y)}
			cases["uneven"] = struct{ used, unused [][]int }{uneven, slices.Concat(x, y, z)}
		}
		for family, c := range cases {
			for _, shards := range []int{2, 3, 7, 12, 18} {
				in := Input{Weights: evenWeights(ranks), Shards: shards}
				in.Groups = slices.Concat(c.used, c.unused, [][]int{inOrder(ranks), {5, 6}, {0, 99, 1000}})
				random.Shuffle(len(in.Groups), func(i, j int) { in.Groups[i], in.Groups[j] = in.Groups[j], in.Groups[i] })
				all := slices.Concat(allToAll(c.used, 100), allToAll(c.unused, 1))
				in.Traffic = sample(random, all, ranks)
				if got, plain := crossing(Split(in), all), crossing(contiguous(in), all); got > plain/4 {
					t.Errorf("%s numbered %s, %d shards: %v messages cross, against %v for contiguous blocks", family, name, shards, got, plain)
				}
			}
		}
	}
}

func TestGridsAreCutIntoCompactBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, c := range []struct {
		sizes  []int
		shards int
		// cuts counts the links between neighbours that blocks as near to cubes as possible break.
		cuts, allowance float64
	}{
		{[]int{8, 8}, 4, 16, 1},
		{[]int{16, 16, 16}, 64, 9 * 256, 1},
		{[]int{64, 4}, 4, 12, 1},
		{[]int{30, 1, 30}, 9, 120, 1},
		{[]int{50, 50}, 7, 2 * 50 * (math.Sqrt(7) - 1), 1.2},
		{[]int{25, 25, 25}, 64, 9 * 625, 1.2},
	} {
		ranks := 1
		for _, size := range c.sizes {
			ranks *= size
		}
		shuffled, plain := Grid{c.sizes, random.Perm(ranks)}, Grid{c.sizes, inOrder(ranks)}
		declared := Split(Input{Weights: evenWeights(ranks), Shards: c.shards, Grids: []Grid{shuffled}})
		implied := Split(Input{Weights: evenWeights(ranks), Shards: c.shards, Traffic: halo(plain)})
		for _, got := range []float64{crossing(declared, halo(shuffled)) / 2, crossing(implied, halo(plain)) / 2} {
			if got > c.cuts*c.allowance {
				t.Errorf("%v in %d shards: %v links are cut, want about %.0f", c.sizes, c.shards, got, c.cuts)
			}
		}
	}
}

func TestGroupsAndNodesStayWholeWithoutASample(t *testing.T) {
	const ranks = 240
	random := rand.New(rand.NewPCG(4, 4))
	weights, nodes := make([]int64, ranks), make([]int, ranks)
	for rank := range weights {
		weights[rank], nodes[rank] = 950+random.Int64N(100), rank%40
	}
	groups := groupsBy(inOrder(ranks), func(i int) int { return i % 40 })
	for _, in := range []Input{{Nodes: nodes}, {Groups: groups}} {
		in.Weights, in.Shards = weights, 7
		if got := crossing(Split(in), allToAll(groups, 1)); got != 0 {
			t.Errorf("%v pairs of ranks that belong together are apart", got)
		}
	}
}

func TestSmallCases(t *testing.T) {
	for name, c := range map[string]struct {
		in   Input
		want []int32
	}{
		"no ranks":        {Input{Shards: 3}, nil},
		"no shards":       {Input{Weights: []int64{1, 2}}, []int32{0, 0}},
		"too many shards": {Input{Weights: []int64{1, 1}, Shards: 5}, []int32{0, 1}},
		"no weights":      {Input{Weights: make([]int64, 6), Shards: 3}, []int32{0, 0, 1, 1, 2, 2}},
		"a master":        {Input{Weights: []int64{1, 1, math.MaxInt64, 1, 1}, Shards: 3}, []int32{1, 1, 0, 2, 2}},
	} {
		if got := Split(c.in); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// BenchmarkSplit gives 4,096 shards every kind of layout. Time per rank should not grow with the ranks.
func BenchmarkSplit(b *testing.B) {
	for _, side := range []int{250, 1000} {
		ranks, random := side*side, rand.New(rand.NewPCG(5, 5))
		order := inOrder(ranks)
		in := Input{Shards: 4096, Grids: []Grid{{[]int{side, side}, order}}}
		for rank := range ranks {
			in.Weights, in.Nodes = append(in.Weights, 1000+random.Int64N(500)), append(in.Nodes, rank/64)
		}
		in.Weights[0] = 1 << 40
		in.Groups = slices.Concat(groupsBy(order, func(i int) int { return i / side }), groupsBy(order, func(i int) int { return i % side }))
		in.Traffic = sample(random, halo(in.Grids[0]), ranks)
		b.Run(fmt.Sprintf("ranks=%d", ranks), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Split(in)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*ranks), "ns/rank")
		})
	}
}
