package journal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"longpole/internal/record/symbols"
	"longpole/internal/trace"
)

type regionLine struct {
	region trace.RegionID
	symbols.Position
}

// spend gives time to a line of the innermost region of a path that is the program's own.
func (n *names) spend(in *callPath, at *place, time trace.Ticks) {
	for in.depth > 0 && n.defs.Regions[in.region].Library != "" {
		in = in.parent
	}
	if at == nil || in.depth == 0 {
		return
	}
	if at.module != nil {
		at.module.spent += time
	}
	if at.Line > 0 {
		n.spentAt[regionLine{in.region, at.Position}] += time
	}
}

// hotSpot is where in its source a region spends its time.
type hotSpot struct {
	// Name and File are bytes, as they need not be UTF-8.
	Name, File []byte
	Lines      trace.HotLines
}

// hotSpots lists the regions with time at known lines, once the journals have been read.
func (n *names) hotSpots() (spots []hotSpot) {
	const mostLines, leastShare = 8, 0.02
	byRegion := map[trace.RegionID][]regionLine{}
	for at := range n.spentAt {
		byRegion[at.region] = append(byRegion[at.region], at)
	}
	for _, id := range slices.Sorted(maps.Keys(byRegion)) {
		lines, region := byRegion[id], &n.defs.Regions[id]
		slices.SortFunc(lines, func(a, b regionLine) int {
			return cmp.Or(cmp.Compare(n.spentAt[b], n.spentAt[a]), a.Line-b.Line, strings.Compare(a.File, b.File))
		})
		var all trace.Ticks
		for _, at := range lines {
			all += n.spentAt[at]
		}
		spot, listed := hotSpot{Name: []byte(region.Name), File: []byte(lines[0].File)}, 0
		for _, at := range lines {
			if share := float64(n.spentAt[at]) / float64(all); at.File == lines[0].File && listed < mostLines && (share >= leastShare || listed == 0) {
				spot.Lines, listed = spot.Lines.With(trace.LineShare{Line: at.Line, Share: share}), listed+1
			}
		}
		if !region.CallSite {
			spots = append(spots, spot)
		}
	}
	return spots
}

// markHotSpots moves the source of the regions that are defined so far from their first line to their hottest.
func (d *definitions) markHotSpots(spots []hotSpot) {
	for _, spot := range spots {
		id, known := d.regions[trace.RegionKey{Name: string(spot.Name)}]
		if lines := spot.Lines.All(); known && len(lines) > 0 {
			region := &d.Regions[id]
			region.File, region.Line, region.Lines = string(spot.File), lines[0].Line, spot.Lines
		}
	}
}

// caveats names the program's files that have a fair part of its time, but no lines. packageOf may return nothing.
func (n *names) caveats(packageOf func(file string) string) (caveats []string) {
	const fairPart = 10
	var all trace.Ticks
	for _, m := range n.modules {
		all += m.spent
	}
	for _, time := range n.spentAt {
		all = max(all, time) // Python's lines are in no module.
	}
	for _, file := range slices.Sorted(maps.Keys(n.modules)) {
		m := n.modules[file]
		if m.symbols == nil || m.symbols.HasLines() || m.spent == 0 || fairPart*m.spent < all {
			continue
		}
		name := m.shortName()
		if !m.symbols.IsStripped() {
			caveats = append(caveats, name+" has no line numbers, so places in it are given as offsets. Compile it with -g.")
			continue
		}
		remedy := "Record a build with -g, or analyse the recording again with --debug-dir and the folder of its debugging file."
		if install := packageOf(file); install != "" {
			remedy = fmt.Sprintf("Install %s, and analyse the recording again with --debug-dir %s.", install, symbols.SystemDebugDir)
		}
		caveats = append(caveats, fmt.Sprintf("%s is stripped: it has no line numbers, and functions without a name are shown as %s+OFFSET. %s", name, name, remedy))
	}
	return caveats
}

// debugPackage names the one with the debugging file of a file that the distribution has installed.
func debugPackage(ctx context.Context, file string) string {
	if !strings.HasPrefix(file, "/usr/") {
		return ""
	}
	if owner, err := exec.CommandContext(ctx, "dpkg-query", "--search", file).Output(); err == nil {
		name, _, _ := strings.Cut(string(owner), ":")
		return name + "-dbgsym"
	}
	if owner, err := exec.CommandContext(ctx, "rpm", "--query", "--queryformat", "%{NAME}", "--file", file).Output(); err == nil {
		return string(owner) + "-debuginfo"
	}
	return ""
}
