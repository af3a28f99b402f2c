package oplog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
)

const (
	maxProblems = 20
	// MinHeadDigits is the shortest start of a hash that cannot be found by trying.
	MinHeadDigits = 32
)

// Report is the result of a check.
type Report struct {
	Intact bool `json:"intact"`
	// Problems are the first 20.
	Problems []string `json:"problems"`
	// Chains has this folder's first.
	Chains []Chain `json:"chains"`
	// Notes say what could not be checked.
	Notes []string `json:"notes,omitempty"`
}

// Chain describes one host's log.
type Chain struct {
	ID string `json:"id"`
	// Local says that it was read from this data folder. Other chains are known by the audit's copies.
	Local   bool      `json:"local"`
	Entries int64     `json:"entries"`
	Copies  int       `json:"copies"`
	Last    time.Time `json:"last"`
	// Head is the hash of its last entry, which vouches for all before it.
	Head string `json:"head"`
}

type verifier struct {
	Report
	// copies are by chain, in the order of their numbers.
	copies map[string][]Entry
	head   string
	headOK bool
}

// Verify checks a folder's chain, sets it against the audit's copies, and checks the other hosts' chains in those.
// If head is given, some entry's hash must begin with it.
func Verify(dataDir string, copies []Entry, head string) (Report, error) {
	v := &verifier{Report: Report{Intact: true, Problems: []string{}, Chains: []Chain{}}, copies: map[string][]Entry{}, head: head}
	slices.SortFunc(copies, func(a, b Entry) int { return cmp.Compare(a.Number, b.Number) })
	for _, entry := range copies {
		v.copies[entry.Chain] = append(v.copies[entry.Chain], entry)
	}
	if err := v.checkFile(filepath.Join(dataDir, File)); err != nil {
		return Report{}, fmt.Errorf("read the operators' log: %w", err)
	}
	for _, id := range slices.Sorted(maps.Keys(v.copies)) {
		v.checkCopies(v.copies[id])
	}
	if head != "" && !v.headOK {
		v.problem("no entry has the hash %s, so the log was cut short or rewritten", head)
	}
	return v.Report, nil
}

// AllowNoOtherChain is for an audit that no other host writes to. A chain that only it has was once in this folder's file.
func (r *Report) AllowNoOtherChain() {
	for _, chain := range r.Chains {
		if !chain.Local {
			r.problem("the audit has chain %s up to entry %d, which %s lacks, so the file was removed or written anew", chain.ID, chain.Entries, File)
		}
	}
}

func (r *Report) problem(format string, args ...any) {
	if r.Intact = false; len(r.Problems) < maxProblems {
		r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
	}
}

// follows checks an entry, and its link to the one before.
func (v *verifier) follows(where string, last, entry *Entry) {
	switch {
	case entry.Version > compat.OperatorsLog.Reads():
		v.problem("%s was %v", where, compat.OperatorsLog.Check(entry.Version))
	case entry.sum() != entry.Hash:
		v.problem("%s was changed after it was written", where)
	case entry.Number > last.Number+1:
		v.problem("%s comes after entry %d, so %d are missing", where, last.Number, entry.Number-last.Number-1)
	case entry.Number != last.Number+1 || entry.Previous != last.Hash:
		v.problem("%s does not follow from the one before it, so one of them was replaced", where)
	default:
		v.headOK = v.headOK || strings.HasPrefix(entry.Hash, v.head)
	}
}

func (v *verifier) checkFile(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	var last Entry
	var copies []Entry
	chain := Chain{Local: true}
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLineBytes)
	lines.Split(wholeLines)
	for number := 1; lines.Scan(); number++ {
		entry, ok := parse(lines.Bytes())
		if !ok {
			if len(bytes.TrimSpace(lines.Bytes())) > 0 {
				v.problem("line %d of %s is not an entry", number, File)
			}
			continue
		}
		if chain.ID == "" {
			chain.ID, copies = entry.Chain, v.copies[entry.Chain]
			chain.Copies = len(copies)
		}
		where := fmt.Sprintf("entry %d in line %d of %s", entry.Number, number, File)
		v.follows(where, &last, &entry)
		for ; len(copies) > 0 && copies[0].Number <= entry.Number; copies = copies[1:] {
			if copied := &copies[0]; copied.Number == entry.Number && (copied.Hash != entry.Hash || copied.sum() != entry.Hash) {
				v.problem("%s differs from its copy in the audit", where)
			}
		}
		last, chain.Entries = entry, chain.Entries+1
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		v.problem("%s has a line of over %d KiB after entry %d", File, maxLineBytes>>10, last.Number)
	} else if lines.Err() != nil {
		return lines.Err()
	}
	if len(copies) > 0 {
		v.problem("%s ends at entry %d, but the audit has copies up to %d", File, last.Number, copies[len(copies)-1].Number)
	}
	if chain.ID != "" {
		delete(v.copies, chain.ID)
		chain.Last, chain.Head = last.Time, last.Hash
		v.Chains = append(v.Chains, chain)
	}
	return nil
}

// wholeLines passes over a last line that a crash or a full disk tore. The next [Append] removes it.
func wholeLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if atEOF && !bytes.ContainsRune(data, '\n') && !json.Valid(data) {
		return len(data), nil, nil
	}
	return bufio.ScanLines(data, atEOF)
}

// checkCopies takes the oldest on trust, since those before it may have expired.
func (v *verifier) checkCopies(copies []Entry) {
	last := Entry{Number: copies[0].Number - 1, Hash: copies[0].Previous}
	for _, entry := range copies {
		v.follows(fmt.Sprintf("the audit's entry %d of chain %s", entry.Number, entry.Chain), &last, &entry)
		last = entry
	}
	v.Chains = append(v.Chains, Chain{ID: last.Chain, Entries: last.Number, Copies: len(copies), Last: last.Time, Head: last.Hash})
}
