// Testreport runs go test with its arguments, prints the results as that does, and ends by saying which tests were skipped, and why.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
)

func main() {
	test := exec.Command("go", append([]string{"test", "-json"}, os.Args[1:]...)...) //nolint:gosec // The arguments are the contributor's own.
	test.Stderr = os.Stderr
	events, err := test.StdoutPipe()
	if err == nil {
		err = test.Start()
	}
	if err == nil {
		err = errors.Join(report(events, os.Stdout), test.Wait())
	}
	if err != nil {
		log.SetFlags(0)
		log.Fatal("go test: ", err)
	}
}

// event is a line of go test -json.
type event struct{ Action, Package, Test, Output string }

func report(events io.Reader, w io.Writer) error {
	r := results{w: w, output: map[string]map[string]string{}, skipped: map[string]int{}}
	lines := bufio.NewScanner(events)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Action: "build-output", Output: lines.Text() + "\n"}
		}
		r.add(e)
	}
	r.summarize()
	return lines.Err()
}
