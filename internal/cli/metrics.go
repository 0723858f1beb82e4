package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"longpole/internal/job"
	"longpole/internal/usermetric"
)

// readMetrics returns the text of a metrics file that has no mistakes.
func readMetrics(path string) (string, error) {
	text, err := readMetricsText(path)
	if err != nil {
		return "", err
	}
	_, err = usermetric.Parse(text)
	return text, err
}

func readMetricsText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), job.MaxMetrics+1))
	if err != nil {
		return "", fmt.Errorf("reading the metrics file: %w", err)
	}
	return string(text), nil
}
