// Package testenv finds what tests need from outside the repository. A missing
// piece skips the test, or fails it when CI=true.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root is the top of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatalf("no go.mod above the working directory: %v", err)
	return ""
}

// Shared returns a path under the folder "shared" that lies beside the repository.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	relative := filepath.Join(append([]string{"..", "shared"}, elem...)...)
	path := filepath.Join(Root(t), relative)
	if _, err := os.Stat(path); err != nil {
		Missing(t, relative)
	}
	return path
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "the program "+name)
	}
	return path
}

// UserNamespaces skips a test where the kernel lets it mount nothing, as in many containers.
func UserNamespaces(t testing.TB) {
	t.Helper()
	if out, err := exec.Command("unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("this test needs user namespaces: %v: %s", err, out)
	}
}

// Missing ends a test that cannot run without what it names.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}
