package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"longpole/internal/job"
	"longpole/internal/text"
)

const (
	barCells     = 30
	redrawPeriod = 100 * time.Millisecond
)

// progressBar keeps one line of standard error up to date. It draws from its own
// goroutine, so that its clock keeps running and a stalled terminal never holds up the job.
type progressBar struct {
	mu       sync.Mutex
	progress job.Progress
	stop     chan struct{}
	drawing  sync.WaitGroup
}

func startProgressBar() *progressBar {
	b := &progressBar{progress: job.Progress{Stage: "starting"}, stop: make(chan struct{})}
	b.drawing.Go(b.draw)
	return b
}

func (b *progressBar) update(p job.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress = p
}

// close returns once the bar is wiped off.
func (b *progressBar) close() {
	close(b.stop)
	b.drawing.Wait()
}

func (b *progressBar) draw() {
	start, drawn := time.Now(), 0
	for tick := time.Tick(redrawPeriod); ; {
		b.mu.Lock()
		progress := b.progress
		b.mu.Unlock()
		// Writing in the last column would wrap on some terminals.
		width := max(terminalWidth(os.Stderr)-1, 0)
		line := barLine(progress, time.Since(start), width)
		fmt.Fprintf(os.Stderr, "\r%-*s", min(drawn, width), line)
		drawn = len(line)
		select {
		case <-tick:
		case <-b.stop:
			fmt.Fprintf(os.Stderr, "\r%*s\r", min(drawn+len("^C"), width), "")
			return
		}
	}
}

func barLine(p job.Progress, elapsed time.Duration, width int) string {
	fraction := min(max(p.Fraction, 0), 1)
	cells := min(barCells, width/2)
	filled := int(fraction * float64(cells))
	return text.Clip(fmt.Sprintf("[%-*s] %3d%%  %s  %s",
		cells, strings.Repeat("#", filled), int(100*fraction), elapsed.Truncate(time.Second), p.Stage), width)
}
