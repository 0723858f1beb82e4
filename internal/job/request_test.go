package job

import (
	"encoding/json"
	"testing"
)

func TestOnlyANewRequestCorrectsClocksUnasked(t *testing.T) {
	const silent = `{"trace": "/run"}`
	var stored Request
	if err := json.Unmarshal([]byte(silent), &stored); err != nil || stored.CorrectClocks {
		t.Errorf("a stored request reads as %+v, %v", stored, err)
	}
	sentAgain, err := json.Marshal(stored)
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]bool{silent: true, string(sentAgain): false, `{"trace": "/run", "correct_clocks": true}`: true} {
		if s, err := ParseSubmission([]byte(body)); err != nil || s.CorrectClocks != want {
			t.Errorf("%s gives %v, %v; want %v", body, s.CorrectClocks, err, want)
		}
	}
}
