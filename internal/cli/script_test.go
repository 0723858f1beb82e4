package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"longpole/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"longpole": func() { os.Exit(Main()) }})
}

func example(t *testing.T) string {
	return filepath.Join(testenv.Root(t), "examples", "hidden-cause-8")
}

func TestScripts(t *testing.T) { runScripts(t, "script", "EXAMPLE="+example(t)) }

func TestScriptsOnSharedTraces(t *testing.T) {
	runScripts(t, "shared", "TRACES="+testenv.Shared(t, "traces"), "RELEASED="+filepath.Join(testenv.Root(t), "storage", "testdata", "format-1", "store"))
}

func runScripts(t *testing.T, dir string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", dir),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, variables...)
			env.Setenv("XDG_DATA_HOME", filepath.Join(env.WorkDir, "data"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "jobid": jobID, "entries": entries, "copytree": copyTree, "same": sameOnCopy},
	})
}

// exits STATUS COMMAND... runs a command that must end with exactly that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// jobid NAME sets $NAME to the id of the job just reported, and $NAME_START to most of it.
func jobID(ts *testscript.TestScript, _ bool, args []string) {
	m := regexp.MustCompile(`Stored as job (\w+)`).FindStringSubmatch(ts.ReadFile("stdout"))
	if m == nil {
		ts.Fatalf("no job id in the output")
	}
	ts.Setenv(args[0], m[1])
	ts.Setenv(args[0]+"_START", m[1][:len(m[1])-2])
}

// entries DIR N checks how many entries a directory has.
func entries(ts *testscript.TestScript, _ bool, args []string) {
	list, err := os.ReadDir(ts.MkAbs(args[0]))
	ts.Check(err)
	if strconv.Itoa(len(list)) != args[1] {
		ts.Fatalf("%s holds %v, want %s entries", args[0], list, args[1])
	}
}

// copytree FROM TO copies a directory.
func copyTree(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}
