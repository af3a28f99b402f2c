package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const exampleLog = "../../examples/access.log.gz"

type refusingWriter struct{ err error }

func (w refusingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestLostOutput(t *testing.T) {
	for _, line := range []string{
		"parse " + exampleLog, "replay " + exampleLog, "replay --verdicts " + exampleLog, "replay --output jsonl " + exampleLog,
		"config schema", "version", "--version", "--help",
	} {
		t.Run(line, func(t *testing.T) {
			var stderr bytes.Buffer
			status := run(t.Context(), strings.Fields(line), env{stdout: refusingWriter{syscall.ENOSPC}, stderr: &stderr})
			if status != exitFailed || !strings.Contains(stderr.String(), "the output is incomplete: "+syscall.ENOSPC.Error()) {
				t.Errorf("full disk: status %d, stderr %q", status, &stderr)
			}
		})
	}
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	for _, line := range []string{"parse", "replay", "replay --verdicts", "replay --output jsonl"} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), "levee", append(strings.Fields(line), exampleLog)...)
		cmd.Stdout, cmd.Stderr = writer, &stderr
		if err := cmd.Run(); err != nil || stderr.Len() > 0 {
			t.Errorf("%s: %v, stderr %q", line, err, &stderr)
		}
		writer.Close()
	}
}

// The verdict also shows that results stream while the input is still open.
func TestSignalEndsAWaitingReplay(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, "levee", "replay", "--verdicts")
		cmd.Stderr = &stderr
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(stdin, `192.0.2.1 - - [04/May/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 10`+"\n"); err != nil {
			t.Fatal(err)
		}
		word := make([]byte, len("allow\n"))
		if _, err := io.ReadFull(stdout, word); err != nil || string(word) != "allow\n" {
			t.Fatalf("read %q, %v", word, err)
		}
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed || stderr.String() != "levee: interrupted\n" {
			t.Errorf("%v: %v, stderr %q", signal, err, &stderr)
		}
	}
}

func TestFileNamesAreInert(t *testing.T) {
	dir := t.TempDir()
	calm := filepath.Join(dir, "\x1b[2Jaccess.log")
	if err := os.WriteFile(calm, []byte(`192.0.2.1 - - [04/May/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 10`+"\nbad\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{calm, calm + ".missing"} {
		var output bytes.Buffer
		run(t.Context(), []string{"replay", name}, env{stdout: &output, stderr: &output})
		if text := output.String(); strings.Contains(text, "\x1b") || !strings.Contains(text, `\x1b[2Jaccess.log`) {
			t.Errorf("output is %q", text)
		}
	}
}

func TestNoFileAndNoPipe(t *testing.T) {
	device, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	if files, err := filesOrStdin(nil, device); err == nil || err.Error() != noFileError().Error() {
		t.Errorf("got %v, %v", files, err)
	}
}
