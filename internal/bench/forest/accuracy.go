//go:build unix

package main

import (
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"

	"github.com/levee/levee/detector/iforest"
)

const (
	seeds     = 5
	tolerance = 0.03
)

var errInaccurate = errors.New("ROC AUC is more than 0.03 from scikit-learn's")

func reportAccuracy(out io.Writer, folder string, other peer) error {
	files, _ := fs.Glob(os.DirFS(folder), "*.csv.gz") // fails only on a malformed pattern
	if len(files) == 0 {
		return fmt.Errorf("no *.csv.gz files in %s", folder)
	}
	fmt.Fprintf(out, "ROC AUC, mean of %d seeds\n%-14s %7s %8s %6s %12s %10s\n",
		seeds, "set", "rows", "features", "levee", "scikit-learn", "difference")
	var off []string
	for _, file := range files {
		name := strings.TrimSuffix(file, ".csv.gz")
		table, err := readTable(filepath.Join(folder, file))
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		ours, err := meanAUC(table)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		comparison := ""
		if other != nil {
			theirs, err := other(request{Task: "accuracy", Runs: seeds}, table)
			if err != nil {
				return err
			}
			comparison = fmt.Sprintf(" %12.3f %+10.3f", theirs.AUC, ours-theirs.AUC)
			if math.Abs(ours-theirs.AUC) > tolerance {
				off = append(off, name)
			}
		}
		fmt.Fprintf(out, "%-14s %7d %8d %6.3f%s\n", name, len(table), len(table[0])-1, ours, comparison)
	}
	if len(off) > 0 {
		return fmt.Errorf("%w on %s", errInaccurate, strings.Join(off, ", "))
	}
	return nil
}

func readTable(path string) ([][]float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return nil, err
	}
	table := make([][]float64, len(records))
	for i, record := range records {
		table[i] = make([]float64, len(record))
		for j, field := range record {
			if table[i][j], err = strconv.ParseFloat(field, 64); err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
		}
	}
	return table, nil
}

// meanAUC trains on all rows of a labelled table and scores them.
func meanAUC(table [][]float64) (float64, error) {
	rows, anomalous := toFloat32(table), make([]bool, len(table))
	for i, row := range rows {
		rows[i], anomalous[i] = row[:len(row)-1], row[len(row)-1] == 1
	}
	if !slices.Contains(anomalous, true) || !slices.Contains(anomalous, false) {
		return 0, errors.New("the last column must hold both labels, 0 and 1")
	}
	total, scores := 0.0, make([]float64, len(rows))
	for seed := range uint64(seeds) {
		forest, err := iforest.Train(rows, iforest.Options{Seed: seed})
		if err != nil {
			return 0, err
		}
		forest.ScoreAll(rows, scores)
		classes := slices.Clone(anomalous)
		stat.SortWeightedLabeled(scores, classes, nil)
		truePositives, falsePositives, _ := stat.ROC(nil, scores, classes, nil)
		total += integrate.Trapezoidal(falsePositives, truePositives)
	}
	return total / seeds, nil
}

func toFloat32(table [][]float64) [][]float32 {
	rows := make([][]float32, len(table))
	for i, row := range table {
		rows[i] = make([]float32, len(row))
		for j, v := range row {
			rows[i][j] = float32(v)
		}
	}
	return rows
}
