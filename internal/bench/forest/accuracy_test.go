//go:build unix

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAccuracyFailsOnlyBeyondTheTolerance(t *testing.T) {
	var file bytes.Buffer
	text := gzip.NewWriter(&file)
	for i := range 100 {
		fmt.Fprintf(text, "%d,0\n", i%10)
	}
	fmt.Fprintln(text, "1000,1") // always ranked first, so our AUC is 1
	folder := t.TempDir()
	if err := errors.Join(text.Close(), os.WriteFile(filepath.Join(folder, "set.csv.gz"), file.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	for auc, want := range map[float64]error{0.98: nil, 0.96: errInaccurate} {
		other := func(request, [][]float64) (answer, error) { return answer{AUC: auc}, nil }
		if err := reportAccuracy(io.Discard, folder, other); !errors.Is(err, want) {
			t.Errorf("against %v: got %v, want %v", auc, err, want)
		}
	}
}

func TestAnEmptyFolderIsNotAPass(t *testing.T) {
	if err := reportAccuracy(io.Discard, t.TempDir(), nil); err == nil || !strings.Contains(err.Error(), "no *.csv.gz") {
		t.Errorf("got %v, want an error that no sets were found", err)
	}
}
