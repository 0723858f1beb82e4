package text

import (
	"strings"
	"testing"
)

func TestNamesStayTextInSpreadsheets(t *testing.T) {
	for _, name := range []string{"=1+1", "+a", "-a", "@a", " =a", "\u00a0=a", "＝a", "007", "1e5", ".5", "1/2", "(5)", "$5", "TRUE", "false", "Mar-1", "SEPT2", "'a", "#N/A"} {
		if got := CSVField(name); !strings.HasPrefix(got, `"'`) && !strings.HasPrefix(got, `"\`) {
			t.Errorf("%q is left as %q", name, got)
		}
	}
	for name, want := range map[string]string{"main": "main", "a=1": "a=1", "true_up": "true_up", "marshal": "marshal", "": "", "(outside any region)": "(outside any region)", `a"b`: `a""b`, "\t=a": `\t=a`} {
		if got := CSVField(name); got != `"`+want+`"` {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}
