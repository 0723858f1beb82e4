package web_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"longpole/internal/testing/testenv"
)

// chromium is one browser for all the tests, each of which has a window and cookies of its own.
var chromium struct {
	sync.Once
	ctx  context.Context
	stop context.CancelFunc
	err  error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startChromium(program string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.StartTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	chromium.ctx, chromium.stop, chromium.err = ctx, func() { cancel(); stop() }, chromedp.Do(ctx)
}

// tab is a window of Chromium. A script's error, a breach of the policy or a request that fails also fails its test.
type tab struct {
	testing.TB
	ctx  context.Context
	base string
}

func newTab(s *server, expected ...string) *tab {
	s.Helper()
	program := testenv.Program(s, "chromium")
	chromium.Do(func() { startChromium(program) })
	check(s, chromium.err)
	ctx, cancel := chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext())
	b := &tab{s, ctx, s.base}
	check(s, chromedp.Do(ctx, chromedp.EmulateViewport(1360, 820)))
	messages, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.IsException()) && !slices.Contains(expected, m.Source) {
				s.Errorf("the browser says: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	}()
	s.Cleanup(func() { cancel(); <-heard })
	b.do(chromedp.Navigate(s.login))
	return b
}

const patience = time.Minute

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	check(b, err)
	return value
}

// until waits for a condition, across any change of page, and for the page to be at rest.
func (b *tab) until(condition string) {
	b.Helper()
	script := `document.readyState === 'complete' && !document.querySelector('[aria-busy=true]') && Boolean(` + condition + `)`
	for deadline := time.Now().Add(patience); ; time.Sleep(60 * time.Millisecond) {
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](script))
		if met {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("never true: %s (%v)\nat %s\n%s", condition, err, evaluate[string](b, "location.href"), b.text("body"))
		}
	}
}

func (b *tab) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.until("true")
}

func (b *tab) text(selector string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// sees waits for an element to show some words.
func (b *tab) sees(selector string, words ...string) {
	b.Helper()
	for _, part := range words {
		b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && (e.innerText ?? e.textContent).includes(%q))", selector, part))
	}
}

func (b *tab) click(selector string) {
	b.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
	at := evaluate[[2]float64](b, fmt.Sprintf(`{
		const e = document.querySelector(%q); e.scrollIntoView({block: 'center'});
		const box = e.getClientRects()[0]; [box.x + box.width / 2, box.y + box.height / 2] }`, selector))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) press(keys string, modifiers ...chromedp.Modifier) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// view is what the timeline's URL says.
type view struct {
	From, To    float64
	First, Last int
}

func (b *tab) view() view {
	b.Helper()
	b.until("location.search.includes('ranks=')")
	return evaluate[view](b, `{
		const q = new URLSearchParams(location.search), [First, Last = First] = q.get('ranks').split('-').map(Number);
		({From: +q.get('from'), To: +q.get('to'), First, Last}) }`)
}

// place finds a rank at a time in the timeline's plot, which lies 64 pixels from the left of its canvas and 22 from the top.
func (b *tab) place(rank int, seconds float64) (x, y float64) {
	b.Helper()
	v, box := b.view(), evaluate[struct{ X, Y, Width, Height float64 }](b, "document.getElementById('timeline').getBoundingClientRect().toJSON()")
	height := (box.Height - 22) / float64(v.Last-v.First+1)
	return box.X + 64 + (box.Width-64)*(seconds-v.From)/(v.To-v.From), box.Y + 22 + height*float64(rank-v.First) + min(height/4, 5)
}

// drawnAs reports whether a pixel of the timeline has the colour that the legend gives some words.
func (b *tab) drawnAs(x, y float64, words string) bool {
	b.Helper()
	return evaluate[bool](b, fmt.Sprintf(`{
		const canvas = document.getElementById('timeline'), box = canvas.getBoundingClientRect();
		const pixel = canvas.getContext('2d').getImageData(%f - box.x, %f - box.y, 1, 1).data.slice(0, 3);
		const entry = [...document.querySelectorAll('.legend:not([hidden]) li')].find((li) => li.innerText === %q);
		getComputedStyle(entry.firstChild).backgroundColor === 'rgb(' + pixel.join(', ') + ')' }`, x, y, words))
}

func wheel(x, y, notches float64, modifiers ...chromedp.Modifier) chromedp.Action[chromedp.Void] {
	return chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, x, y, chromedp.ButtonModifiers(modifiers...),
		func(p *input.DispatchMouseEventParams) { p.DeltaX, p.DeltaY = 1, -200*notches }) // A delta of 0 would be left out, and refused.
}

func drag(fromX, fromY, toX, toY float64, modifiers ...chromedp.Modifier) chromedp.Action[chromedp.Void] {
	held := []chromedp.MouseOption{chromedp.ButtonLeft, chromedp.ClickCount(1), chromedp.ButtonModifiers(modifiers...)}
	return chromedp.Steps(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, fromX, fromY, held...),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, toX, toY, held...),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, toX, toY, held...))
}
