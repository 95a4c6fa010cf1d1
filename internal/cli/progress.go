package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress is the one bar that a run shows at a time, and only on a terminal.
type progress struct {
	mu       sync.Mutex
	what     string
	done     int64
	bar      *progressbar.ProgressBar
	terminal io.Writer
}

func (p *progress) reporter(c *console) func(what string, done, total int64) {
	if !isTerminal(c.Stderr) || c.global.verbose || c.Getenv("TERM") == "dumb" {
		return nil
	}
	p.terminal = c.Stderr
	return func(what string, done, total int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if what != p.what {
			p.clear()
			p.what = what
			p.bar = progressbar.NewOptions64(max(total, 1),
				progressbar.OptionSetWriter(c.Stderr), progressbar.OptionSetDescription(what),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		p.done = max(p.done, done)
		_ = p.bar.Set64(p.done)
	}
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		fmt.Fprint(p.terminal, "\x1b[K") // The ^C of an interruption lies beyond the bar's end.
	}
	p.what, p.done, p.bar = "", 0, nil
}

func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

// say writes one whole line, from any goroutine.
func (p *progress) say(w io.Writer, line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	fmt.Fprintln(w, line)
}
