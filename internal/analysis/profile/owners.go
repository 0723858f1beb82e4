package profile

import (
	"cmp"
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
)

// Owned lists a call path and the library code under it, ascending. It is empty for a path that another owns.
func (p *Profile) Owned(path int) []int {
	p.findOwners()
	return slices.Clip(p.owned[p.ownedFrom[path]:p.ownedFrom[path+1]])
}

// Owner is the call path whose own time another's counts as.
func (p *Profile) Owner(path int) int {
	p.findOwners()
	return p.owners[path]
}

func (p *Profile) findOwners() {
	if p.owners != nil {
		return
	}
	p.owners, p.owned, p.ownedFrom = p.Tree.Owners(), make([]int, len(p.Tree)), make([]int32, len(p.Tree)+1)
	for _, owner := range p.owners {
		p.ownedFrom[owner]++
	}
	for path := range p.Tree {
		p.ownedFrom[path+1] += p.ownedFrom[path]
	}
	for path, owner := range slices.Backward(p.owners) {
		p.ownedFrom[owner]--
		p.owned[p.ownedFrom[owner]] = path
	}
}

// mostPeaks reaches down to a thousandth of a sum.
const mostPeaks = 1000

// OwnedPeaks is the first mostPeaks of Peaks, with library code counted in its owner.
func (p *Profile) OwnedPeaks(metrics ...metric.ID) []Peak {
	if !p.totals.has(metrics...) {
		return nil
	}
	var peaks []Peak
	var least float64
	for owner := range p.Tree {
		if sum := p.Over(p.Owned(owner), metrics...); sum > least {
			peaks = append(peaks, Peak{metrics, owner, sum})
		}
		if len(peaks) == 2*mostPeaks {
			peaks = largestFirst(peaks)[:mostPeaks]
			least = peaks[mostPeaks-1].Sum
		}
	}
	return largestFirst(peaks)[:min(len(peaks), mostPeaks)]
}

// Over adds up metrics over call paths.
func (p *Profile) Over(paths []int, metrics ...metric.ID) (sum float64) {
	for _, path := range paths {
		for _, m := range metrics {
			sum += p.At(m, path).Sum
		}
	}
	return sum
}

// Library is the one with the most time in some call paths. All is that of all libraries, and Function where the most of Time is.
type Library struct {
	Name, Function string
	Time, All      float64
}

// LibraryUnder measures by a metric. It is empty unless libraries have half of that.
func (p *Profile) LibraryUnder(paths []int, metrics ...metric.ID) (most Library) {
	type function struct{ library, name string }
	libraries, functions := map[string]float64{}, map[function]float64{}
	for _, path := range paths {
		if node, time := &p.Tree[path], p.Over([]int{path}, metrics...); node.Library != "" {
			libraries[node.Library] += time
			functions[function{node.Library, node.Name}] += time
			most.All += time
		}
	}
	if most.All == 0 || 2*most.All < p.Over(paths, metrics...) {
		return Library{}
	}
	most.Name = slices.MaxFunc(slices.Sorted(maps.Keys(libraries)), func(a, b string) int { return cmp.Compare(libraries[a], libraries[b]) })
	most.Time = libraries[most.Name]
	var longest float64
	for _, path := range paths {
		if f := (function{most.Name, p.Tree[path].Name}); functions[f] > longest {
			most.Function, longest = f.name, functions[f]
		}
	}
	return most
}

// OwnedPlace is that of a call path, with the library that takes most of its part in some metrics.
func (p *Profile) OwnedPlace(path int, metrics ...metric.ID) result.Place {
	place := p.Tree.Place(path)
	if place.Library == "" {
		place.Library = p.LibraryUnder(p.Owned(path), metrics...).Name
	}
	return place
}
