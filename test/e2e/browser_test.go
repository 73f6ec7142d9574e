package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

var screenshots = flag.String("screenshots", "", "save a picture of each view of the console in this `folder`")

// browser is a headless Chromium that is signed in to a machine's console. The test fails if a page
// throws an exception, breaks its content security policy, or asks for anything from another address.
type browser struct {
	t   testing.TB
	m   *machine
	ctx context.Context
	// base is the console's address, with no slash at its end.
	base string

	mu       sync.Mutex
	problems []string
}

// openConsole opens the link of "belay console" with these arguments.
func (m *machine) openConsole(args ...string) *browser {
	link := m.ok(append([]string{"console"}, args...)...)
	address, err := url.Parse(link)
	require.NoError(m.t, err)

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(m.t, "chromium")), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: m.t, m: m, ctx: ctx}
	m.t.Cleanup(func() {
		if m.t.Failed() {
			m.t.Logf("the page says:\n%.4000s", b.text())
		}
		closeTab()
		stopBrowser()
		b.mu.Lock()
		defer b.mu.Unlock()
		assert.Empty(m.t, b.problems)
	})
	require.NoError(m.t, chromedp.Listen(ctx, func(event any) { b.observe(event, address.Host) }))
	b.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(link))
	b.base = strings.TrimSuffix(b.location(), "/")
	return b
}

func (b *browser) observe(event any, host string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		b.problems = append(b.problems, fmt.Sprintf("%s %+v", event.ExceptionDetails.Text, event.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		if event.Entry.Source == "security" {
			b.problems = append(b.problems, event.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		if target := event.Request.URL; !strings.HasPrefix(target, "http://"+host+"/") && !strings.HasPrefix(target, "data:") {
			b.problems = append(b.problems, "a request for "+target)
		}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// evaluate returns the value of an expression, or the zero value while a page is being replaced.
func evaluate[T any](b *browser, expression string) T {
	ctx, cancel := context.WithTimeout(b.ctx, 10*time.Second)
	defer cancel()
	value, _ := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	return value
}

func (b *browser) open(path string) { b.do(chromedp.Navigate(b.base + path)) }
func (b *browser) location() string { return evaluate[string](b, "location.href") }
func (b *browser) text() string     { return evaluate[string](b, "document.body.innerText") }

// see waits until the page shows each of the texts.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.m.await(strconv.Quote(text), func() bool { return strings.Contains(b.text(), text) })
	}
}

// press clicks the button, link or summary whose text starts with label. It first waits until the
// element has stood still for longer than the console ignores clicks on one that has moved.
func (b *browser) press(label string) {
	b.t.Helper()
	find := `(() => {
		const all = [...document.querySelectorAll("button, a, summary")].filter((e) => e.checkVisibility());
		const label = ` + strconv.Quote(label) + `;
		const found = all.find((e) => e.textContent.trim() === label) ?? all.find((e) => e.textContent.trim().startsWith(label));
		found.scrollIntoView({ block: "center" });
		const box = found.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`
	var centre [2]float64
	b.m.await("a place to click "+strconv.Quote(label), func() bool {
		if centre = evaluate[[2]float64](b, find); centre[0] == 0 {
			return false
		}
		time.Sleep(700 * time.Millisecond)
		return centre == evaluate[[2]float64](b, find)
	})
	b.do(chromedp.MouseClickXY(centre[0], centre[1]))
}

// fill replaces the text of the first visible field with this name, by keyboard.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.m.await("the field "+name, func() bool {
		return evaluate[bool](b, `(() => {
			const field = [...document.getElementsByName(`+strconv.Quote(name)+`)].find((e) => e.checkVisibility());
			field.focus();
			field.select?.();
			return true;
		})()`)
	})
	b.do(chromedp.KeyEvent(text))
}

// checkLayout checks that the page needs no sideways scrolling on a phone. With -screenshots, it also
// saves pictures of it.
func (b *browser) checkLayout(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, colours string
		width         int64
	}{{"phone", "dark", 390}, {"desktop", "light", 1200}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.colours}},
		})
		require.NoError(b.t, err)
		b.do(chromedp.EmulateViewport(screen.width, 800))
		assert.LessOrEqual(b.t, evaluate[int64](b, "document.documentElement.scrollWidth"), screen.width, "the width of %s on a %s", name, screen.name)
		if *screenshots != "" {
			b.screenshot(filepath.Join(*screenshots, fmt.Sprintf("%s-%s.png", name, screen.name)))
		}
	}
}

func (b *browser) screenshot(path string) {
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(path, image, 0o644))
}
