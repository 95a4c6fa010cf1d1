// Bench measures the built binary beside each baseline, and prints the table
// in docs/reference/performance.md. Arguments pick groups: iam, rsa, cfssl, scale, growth, roots, crds, children, cluster, bucket.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

// rounds is how often a quick measurement is repeated; the median counts.
const rounds = 3

type bench struct {
	dir, credmint string
	missed        bool
}

func main() {
	dir, err := os.MkdirTemp("", "credmint-bench-")
	check(err)
	b := &bench{dir: dir, credmint: filepath.Join(dir, "credmint")}
	build := exec.Command("go", "build", "-trimpath", "-o", b.credmint, "./cmd/credmint")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(build)

	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Println("| Work | credmint | Baseline | Result | Target |\n|---|---|---|---|---|")
	for _, group := range []struct {
		name    string
		measure func()
	}{
		{"iam", b.iam}, {"rsa", b.rsa}, {"cfssl", b.cfssl}, {"scale", b.scale}, {"growth", b.growth}, {"roots", b.roots},
		{"crds", b.crds}, {"children", b.children}, {"cluster", b.cluster}, {"bucket", b.bucket},
	} {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], group.name) {
			group.measure()
		}
	}
	check(os.RemoveAll(dir))
	if b.missed {
		log.Fatal("a target was missed")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// cost is what one process took.
type cost struct {
	time, cpu time.Duration
	mib       int64
}

// run wants the exit code 0.
func run(cmd *exec.Cmd) cost { return runTo(0, cmd) }

func runTo(code int, cmd *exec.Cmd) cost {
	// On Linux a child's peak starts at its parent's, so that is reset first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	started := time.Now()
	if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code {
		log.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	took := time.Since(started)
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		peak >>= 10 // It counts bytes, where Linux counts KiB.
	}
	return cost{took, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak >> 10}
}

// folder returns a new folder that holds the input as input.yaml.
func (b *bench) folder(input string) string {
	dir, err := os.MkdirTemp(b.dir, "")
	check(err)
	check(os.WriteFile(filepath.Join(dir, "input.yaml"), []byte(input), 0o600))
	return dir
}

// command is credmint in a folder, with no environment but env.
func (b *bench) command(dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(b.credmint, args...)
	cmd.Dir = dir
	cmd.Env = append([]string{}, env...)
	return cmd
}

func (b *bench) in(dir string, env []string, args ...string) cost {
	return run(b.command(dir, env, args...))
}

func (b *bench) mint(dir string) cost { return b.in(dir, nil, "mint", "-f", "input.yaml") }

func timed(work func()) time.Duration {
	started := time.Now()
	work()
	return time.Since(started)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func (b *bench) row(work string, ours time.Duration, baseline, result, target string, met bool) {
	if !met {
		b.missed = true
		target += ": MISSED"
	}
	fmt.Printf("| %s | %.2f s | %s | %s | %s |\n", work, ours.Seconds(), baseline, result, target)
}

func (b *bench) faster(work string, ours time.Duration, baseline string, theirs time.Duration, times float64) {
	ratio := theirs.Seconds() / ours.Seconds()
	b.row(work, ours, fmt.Sprintf("%s: %.2f s", baseline, theirs.Seconds()), fmt.Sprintf("%.1f times as fast", ratio), fmt.Sprintf("at least %g", times), ratio >= times)
}

func (b *bench) atMost(work string, ours time.Duration, baseline string, theirs time.Duration, times float64) {
	ratio := ours.Seconds() / theirs.Seconds()
	b.row(work, ours, fmt.Sprintf("%s: %.2f s", baseline, theirs.Seconds()), fmt.Sprintf("%.3g times as long", ratio), fmt.Sprintf("at most %g", times), ratio <= times)
}

// grows compares the CPU time for one size with that for four times as much. The two take turns, since a machine's speed drifts.
func (b *bench) grows(what string, size int, measure func(n int) cost) {
	const rounds = 7
	var small, large []time.Duration
	for range rounds {
		small, large = append(small, measure(size).cpu), append(large, measure(4*size).cpu)
	}
	b.atMost(fmt.Sprintf("%d %s, CPU time", 4*size, what), median(large), fmt.Sprint(size), median(small), 5)
}

func (b *bench) fits(work string, took cost, mib int64) {
	b.row(work, took.time, "", fmt.Sprintf("%d MiB", took.mib), fmt.Sprint("at most ", mib), took.mib <= mib)
}

func (b *bench) counts(work string, took time.Duration, count int, unit string, most int) {
	b.row(work, took, "", fmt.Sprint(count, " ", unit), fmt.Sprint("at most ", most), count <= most)
}
