package export

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

func TestReportInChromium(t *testing.T) {
	j := analysed(t, job.Request{Trace: oddNames(t)})
	const title = `</p><img src=x onerror="alert(1)"> is slow`
	j.Summary.Findings = []result.Finding{{Title: title, Advice: "Mend it"}}
	j.Summary.Trace = "/runs/<link rel=stylesheet href=x>/traces.otf2"
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom", "file://" + saved(t, j, "html"),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom, _ := runTool(t, "chromium", args...)
	page, err := html.Parse(bytes.NewReader(dom))
	check(t, err)
	var words strings.Builder
	elements := map[string]int{}
	for n := range page.Descendants() {
		if n.Type == html.TextNode {
			words.WriteString(n.Data)
		} else {
			elements[n.Data]++
		}
		for _, a := range n.Attr {
			if a.Key == "src" || a.Key == "href" || strings.HasPrefix(a.Key, "on") || strings.Contains(a.Val, "ZgotmplZ") {
				t.Errorf("%s has %s=%q", n.Data, a.Key, a.Val)
			}
		}
	}
	if elements["script"] > 0 || elements["figure"] != 2 || elements["table"] < 3 {
		t.Errorf("the page has %v", elements)
	}
	for _, want := range []string{title, "<script>alert('advect')</script>", "<link rel=stylesheet href=x>", "Run time " + text.Seconds(j.Summary.Runtime)} {
		if !strings.Contains(words.String(), want) {
			t.Errorf("the page does not say %q", want)
		}
	}
}

func TestChartsKeepTheOneSlowRank(t *testing.T) {
	j := analysed(t, job.Request{Trace: simulate(t, sim.Program{Ranks: 600, Main: func(r *sim.Rank) {
		if r.ID() == 333 {
			r.Compute(100 * sim.Millisecond)
		}
		r.Barrier(sim.World)
	}})})
	page := string(written(t, j, "html"))
	for _, want := range []string{"rank 333: work 100 ms", "the busiest of 5 ranks", ": 99.8%</title>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page does not say %q", want)
		}
	}
}

func TestWarningsComeFirstAndMetricsHaveCharts(t *testing.T) {
	j := analysed(t, job.Request{Trace: oddNames(t)})
	j.Summary.Warnings = []result.Warning{{Kind: "truncated-file", Count: 1, Message: "0.evt ends early"}}
	j.Summary.Metrics = []result.UserMetric{{
		UserDefinition: result.UserDefinition{Name: "drift", Per: "step"}, Count: 2,
		Steps: []result.UserPoint{{First: 1, Last: 1, Value: 3e9, Min: 3e9, Max: 3e9}, {First: 2, Last: 2, Value: -1e9, Min: -1e9, Max: -1e9}},
	}}
	page := string(written(t, j, "html"))
	if head, _, _ := strings.Cut(page, "<h2>"); !strings.Contains(head, "0.evt ends early") {
		t.Error("the warning does not come before the figures")
	}
	for _, want := range []string{"drift by step", "<span>3e9</span><span>-1e9</span>", "step 2: -1,000,000,000", `y="75.00%" width="42.50%" height="25.00%"`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page does not say %q", want)
		}
	}
}
