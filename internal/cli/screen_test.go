package cli

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/result"
)

func TestTheScreenIsRedrawnWithoutClearingIt(t *testing.T) {
	var out strings.Builder
	screen := &liveScreen{to: &out}
	draw := func(last bool) string {
		out.Reset()
		if err := screen.show(&result.Update{Run: "run", Ranks: 2, Last: last, Warnings: []string{"so"}}); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	first, second := draw(false), draw(true)
	if !strings.HasPrefix(first, "\x1b[?7l") || !strings.HasSuffix(first, "\x1b[?7h") {
		t.Errorf("lines may wrap in %q", first)
	}
	top, _, _ := strings.Cut(second, "\n")
	if !strings.HasPrefix(top, fmt.Sprintf("\x1b[%dF", strings.Count(first, "\n"))) || strings.Contains(top, "\x1b[J") || !strings.Contains(second, "\x1b[J") {
		t.Errorf("%q is followed by %q", first, second)
	}
}
