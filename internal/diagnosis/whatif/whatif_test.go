package whatif

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"longpole/internal/result"
	"longpole/internal/trace"
)

func function(parent int, name string) result.CallPath {
	return result.CallPath{Parent: parent, Region: &trace.Region{Name: name}}
}

func call(parent int, name string, line int) result.CallPath {
	return result.CallPath{Parent: parent, Region: &trace.Region{Name: name, File: "/src/halo.c", Line: line, Traits: trace.Communication, Code: trace.Code{CallSite: true}}}
}

func example() result.CallTree {
	tree := result.CallTree{
		function(0, ""), function(0, "main"),
		function(1, "App::Output::write"), function(2, "deflate"), function(2, "format"), call(2, "MPI_File_write", 9),
		function(1, "App::Output::write_restart"),
		function(1, "solve"), call(7, "MPI_Wait", 41), call(7, "MPI_Wait", 76), function(7, "fft_x"), function(7, "fft_y"), function(11, "format"),
		function(1, "a + b"), function(1, "Vector::operator*"), function(1, "Vector::operator+"),
	}
	tree[3].Library, tree[5].Paradigm = "libz", trace.IO
	return tree
}

func TestSelectors(t *testing.T) {
	for selector, want := range map[string]string{
		"solve": "[7 8 9 10 11 12]", "SOLVE": "[7 8 9 10 11 12]", "olv": "[7 8 9 10 11 12]", "self:solve": "[7]",
		"Output::write": "[2 3 4]", "self:output::write": "[2 3]", "restart": "[6]", "MPI_File_write": "[5]",
		"fft_*": "[10 11 12]", "FFT_?": "[10 11 12]", "fft_x + restart": "[6 10]", "fft_y > format": "[12]",
		"MPI_Wait": "[8 9]", "solve > wait at halo.c:76": "[9]", "#2-4,9": "[2 3 4 9]", "(outside any region)": "[0]",
		"a + b": "[13]", "Vector::operator*": "[14]", "*": "[0 1 2 3 4 6 7 8 9 10 11 12 13 14 15]",
		"fft":                   "several names: fft_x, fft_y",
		"slove":                 "the nearest names are solve",
		"main > format":         "called directly",
		"MPI_Wait at halo.c:42": "halo.c:41",
		"#16":                   "numbered 0 to 15",
		"zz*":                   "no rank of run enters",
	} {
		paths, err := NewPaths(example(), "run").Select(selector)
		if got := fmt.Sprint(paths); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %s and %v, want %s", selector, got, err, want)
		}
	}
}

func TestSelectorsAreShort(t *testing.T) {
	p := NewPaths(example(), "run")
	for want, paths := range map[string][]int{
		"solve": {7, 10, 11, 12}, "self:solve": {7}, "format": {4, 12}, "fft_y > format": {12}, "self:App::Output::write": {2, 3}, "fft_x + fft_y": {10, 11, 12},
	} {
		if got := p.Selector(paths, func(path int) bool { return !p.communicates[path] }); got != want {
			t.Errorf("%v is %q, want %q", paths, got, want)
		}
	}
}

func TestASelectorMeansWhatItWasMadeFor(t *testing.T) {
	names := []string{"f", "g", "F", "f > g", "self:f", "#1", "*", "f + g", "f at x.c:1", "", "\xff", "void f(int)", "(outside any region)", "f@0"}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 1))
		tree, chosen, idle := result.NewCallTree(), []int{}, map[int]bool{}
		for path := 1; path <= 1+int(seed%12); path++ {
			parent := path - 1
			for parent > 0 && random.IntN(2) == 0 {
				parent = tree[parent].Parent
			}
			tree = append(tree, function(parent, names[random.IntN(2+int(seed)%(len(names)-1))]))
			if idle[path] = random.IntN(4) == 0; random.IntN(4) == 0 {
				tree[path].Library = "lib"
			}
		}
		for path := range tree {
			if random.IntN(2) == 0 && !idle[path] {
				chosen = append(chosen, path)
			}
		}
		if len(chosen) == 0 {
			continue
		}
		selector := NewPaths(tree, "run").Selector(chosen, func(path int) bool { return !idle[path] })
		got, err := NewPaths(tree, "run").Select(selector)
		if got = slices.DeleteFunc(got, func(path int) bool { return idle[path] }); err != nil || !slices.Equal(got, chosen) {
			t.Fatalf("seed %d: %q means %v and %v, not %v, in %v", seed, selector, got, err, chosen, tree)
		}
	}
}

func TestFactorsAreShortAndStay(t *testing.T) {
	for keep, want := range map[float64]float64{0.5: 2, 0.375: 2.67, 0.975: 1.0256, 0: 1e6, 1.0 / 1024: 1024, 1: 1, 4: 0.25, 7: 0.143} {
		if got := factorOf(keep); got != want || factorOf(Round(keep)) != want {
			t.Errorf("keeping %g is a factor of %g, want %g", keep, got, want)
		}
	}
}

func FuzzSelect(f *testing.F) {
	for _, seed := range []string{"solve > wait at halo.c:76 + #2-4", "self:*[", `\?`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, selector string) {
		tree := example()
		paths, err := NewPaths(tree, "run").Select(selector)
		if err == nil && (len(paths) == 0 || !slices.IsSorted(paths) || paths[len(paths)-1] >= len(tree)) {
			t.Errorf("%q gives %v", selector, paths)
		}
	})
}
