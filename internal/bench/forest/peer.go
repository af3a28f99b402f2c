//go:build unix

package main

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
)

//go:embed peer.py
var peerScript string

type request struct {
	Task      string  `json:"task"`
	Runs      int     `json:"runs"`
	Columns   int     `json:"columns"`
	Eps       float64 `json:"eps"`
	MinPoints int     `json:"min_points"`
}

type answer struct {
	Version string  `json:"version"`
	AUC     float64 `json:"auc"`
	Seconds float64 `json:"seconds"`
	Labels  []int   `json:"labels"`
}

// peer does a task on a table with the implementation that ours is compared with.
type peer func(request, [][]float64) (answer, error)

// scikitLearn returns a peer that runs on one thread in the given Python.
func scikitLearn(python string) peer {
	return func(req request, table [][]float64) (answer, error) {
		req.Columns = len(table[0])
		input, err := json.Marshal(req)
		if err != nil {
			return answer{}, fmt.Errorf("encode the request: %w", err)
		}
		input = append(input, '\n')
		for _, row := range table {
			for _, v := range row {
				input = binary.LittleEndian.AppendUint64(input, math.Float64bits(v))
			}
		}
		cmd := exec.Command(python, "-c", peerScript)
		cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1")
		cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
		output, err := cmd.Output()
		if err != nil {
			return answer{}, fmt.Errorf("run scikit-learn in %s: %w", python, err)
		}
		var a answer
		if err := json.Unmarshal(output, &a); err != nil {
			return answer{}, fmt.Errorf("read scikit-learn's answer: %w", err)
		}
		return a, nil
	}
}
