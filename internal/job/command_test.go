package job

import (
	"slices"
	"strings"
	"testing"
)

func TestStoredCommandMasksSecrets(t *testing.T) {
	// Words are separated by |.
	for given, want := range map[string]string{
		"app|--token=s3 cr3t|-n|4":                    "app|--token=***|-n|4",
		"app|--password|-s3cr3t|in.dat":               "app|--password|***|in.dat",
		"env|KEY=s3cr3t|AWS_ACCESS_KEY_ID=s3cr3t|app": "env|KEY=***|AWS_ACCESS_KEY_ID=***|app",
		"mpirun|-x|SECRET=s3cr3t|-x|HF_TOKEN|./app":   "mpirun|-x|SECRET=***|-x|HF_TOKEN|./app",
		"mpiexec|-genv|DB_PASS|s3cr3t|-genv|N|4|app":  "mpiexec|-genv|DB_PASS|***|-genv|N|4|app",
		"srun|--export=ALL,apiKey=s3,cr3t|app":        "srun|--export=ALL,apiKey=***|app",
		"app|postgres://ada:s3/cr@3t@db:5432/runs":    "app|postgres://ada:***@db:5432/runs",
		"app|--bus=nats://s3cr3t@bus":                 "app|--bus=nats://***@bus",
		"app|https://host/in?n=1&sig=s3cr3t":          "app|https://host/in?n=1&sig=***",
		`app|{"n":1,"password":"s3cr3t"}`:             `app|{"n":1,"password":***`,
		"app|-H|Authorization: Bearer s3cr3t":         "app|-H|Authorization: ***",
		"app|--args=-n 4 --password s3cr3t":           "app|--args=-n 4 --password ***",
		"app|-u|ada:s3cr3t":                           "app|-u|ada:***",
		"sh|-c|TOKEN='s3 cr3t' app --key s3cr3t -n 4": "sh|-c|TOKEN=*** app --key *** -n 4",
	} {
		got := StoredCommand(strings.Split(given, "|"))
		if strings.Join(got, "|") != want {
			t.Errorf("%s is kept as %q, want %s", given, got, want)
		}
		if again := StoredCommand(got); !slices.Equal(again, got) {
			t.Errorf("masking %q again gives %q", got, again)
		}
	}
}

func TestStoredCommandKeepsWhatTellsRunsApart(t *testing.T) {
	words := strings.Fields("mpirun -np 4 -x OMP_NUM_THREADS=2 pw.x -in keyword.in --passes 3 --no-auth --author=ada http://host:80/a ./pass in.dat")
	if got := StoredCommand(words); !slices.Equal(got, words) {
		t.Errorf("got %q", got)
	}
}

func TestStoredCommandIsBounded(t *testing.T) {
	got := StoredCommand(slices.Repeat([]string{"input.dat"}, 10000))
	if size := len(strings.Join(got, " ")); size > maxCommand+len("...") || got[len(got)-1] != "..." {
		t.Errorf("kept %d bytes, ending in %q", size, got[len(got)-1])
	}
}
