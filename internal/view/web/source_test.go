package web_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

const stencil = `void relax(double *u, int n) {
	double sum = 0;
	for (int i = 1; i < n; i++) {
		u[i] = exp(u[i - 1]);
		sum += u[i];
	}
}
`

// sampledStencil writes a run that spends its time in two lines of stencil, and in one that the file lacks.
func sampledStencil(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "run")
	archive, err := otf2write.Create(dir, otf2write.Options{Processes: []trace.Process{{Threads: 1}}, Nodes: []string{"node"}})
	check(t, err)
	code := trace.Code{Sampled: true, Lines: "4:0.7 5:0.2 99:0.1"}
	relax, stream := archive.AddRegion(otf2write.Function("relax", "/build/stencil.c", 4).Describe(&trace.Region{Code: code})), archive.Stream(0, 0)
	stream.Write(&trace.Event{Kind: trace.Enter, Region: relax})
	stream.Write(&trace.Event{Kind: trace.Leave, Region: relax, Time: 1e9})
	check(t, archive.Close())
	return dir
}

func TestAFindingsSourceMarksItsHotLines(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	check(t, os.WriteFile(filepath.Join(source, "stencil.c"), []byte(stencil), 0o600))
	b := newTab(newStore(t).start("view", sampledStencil(t), "--source", source))
	b.click("#findings a[href*='/source/']")
	b.sees(".lead", "relax is hottest at line 4")
	b.sees(":target", "exp(u[i - 1])")
	marked := evaluate[[]string](b, `[...document.querySelectorAll('.listing span')]
		.filter((line) => getComputedStyle(line).backgroundColor !== 'rgba(0, 0, 0, 0)')
		.map((line) => line.id + ' ' + line.querySelector('b').innerText)`)
	if want := []string{"L4 70%", "L5 20%"}; !slices.Equal(marked, want) {
		t.Errorf("the marked lines are %q, want %q", marked, want)
	}
}
