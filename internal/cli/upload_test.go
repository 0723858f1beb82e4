package cli

import (
	"archive/tar"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestAnUploadHasTheProfileOfEachRankAndNoOtherJSON(t *testing.T) {
	const profile = `{"schemaVersion": 1, "traceEvents": []}`
	dir := t.TempDir()
	for name, content := range map[string]string{"0.json": profile, "second": profile, "settings.json": `{"token": "secret"}`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	archive, err := archiveOf(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	packed, _, err := archive()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = packed.Close() }()
	plain, err := zstd.NewReader(packed)
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	var names []string
	for members := tar.NewReader(plain); ; {
		header, err := members.Next()
		if err != nil {
			break
		}
		names = append(names, filepath.Base(header.Name))
	}
	if !slices.Equal(names, []string{"0.json", "second"}) {
		t.Errorf("the upload has %v", names)
	}
}
