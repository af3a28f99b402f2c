package live

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/collector"
)

const (
	// chunkBytes holds the longest line with its ending.
	chunkBytes   = collector.MaxLineBytes + int64(len("\r\n"))
	fieldsPrefix = "#Fields:"
)

// logStream is what the successive files at one path share.
type logStream struct {
	parser *collector.Parser
	// fields is the #Fields line that the parser saw last.
	fields string
	raw    bool
}

// follower reads one open file.
type follower struct {
	Position
	file   *os.File
	stream *logStream
	info   fs.FileInfo
	head   []byte
	// examined is how far the file was searched for lines. Between Offset and it lies a half-written one.
	examined int64
	// rotated says that Path no longer names this file, and listed that the pattern matches its present name.
	rotated, listed bool
	changedAt       time.Time
	lastEvent       time.Time
}

// openRegular never blocks, not even on a named pipe.
func openRegular(name string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// readRange returns fewer bytes if the file ends early.
func readRange(file *os.File, from, to int64) ([]byte, error) {
	data := make([]byte, max(to-from, 0))
	n, err := file.ReadAt(data, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// attach makes the follower read this file, from the position that it has.
func (f *follower) attach(name string, file *os.File, info fs.FileInfo, now time.Time) {
	id := idOf(info)
	f.Name, f.Device, f.Inode = name, id.device, id.inode
	f.file, f.info, f.examined, f.changedAt = file, info, f.Offset, now
}

// growHead extends the fingerprint of a file that was shorter than a full one.
func (f *follower) growHead() error {
	size := min(f.info.Size(), headBytes)
	if size <= int64(len(f.head)) {
		return nil
	}
	head, err := readRange(f.file, 0, size)
	// Anything else means that the file was just truncated, which the old fingerprint will show.
	if len(head) >= f.HeadBytes && (f.HeadBytes == 0 || xxh3.Hash(head[:f.HeadBytes]) == f.HeadHash) {
		f.head, f.HeadBytes, f.HeadHash = head, len(head), xxh3.Hash(head)
	}
	return err
}

func (f *follower) hasUnread() bool { return !f.Duplicate && f.examined < f.info.Size() }

// startNearEnd passes over all but the whole lines in the file's last history bytes.
func (f *follower) startNearEnd(history int64) error {
	size := f.info.Size()
	from := max(size-chunkBytes, 0)
	last, err := readRange(f.file, from, size)
	if err != nil {
		return err
	}
	start := size
	if i := bytes.LastIndexByte(last, '\n'); i >= 0 || from == 0 {
		start = from + int64(i) + 1
	}
	f.HistoryEnd = start
	start = max(min(start, size-history), 0)
	before, err := readRange(f.file, max(start-seamBytes, 0), start)
	if err != nil {
		return err
	}
	f.moveTo(start, before)
	f.examined, f.Skipping = start, len(before) > 0 && before[len(before)-1] != '\n'
	f.Fields, err = f.fieldsBefore(start)
	return err
}

// fieldsBefore finds the last #Fields line that starts at or before an offset. Only a file that begins with a
// directive is searched, because the search may have to cover all of it.
func (f *follower) fieldsBefore(offset int64) (string, error) {
	head := strings.TrimPrefix(string(f.head), byteOrderMark)
	if offset == 0 || !strings.HasPrefix(strings.TrimSpace(head), "#") {
		return "", nil
	}
	for end := offset; end > 0; end -= chunkBytes {
		from := max(end-chunkBytes, 0)
		// Pieces overlap, so that a match on their border is found.
		text, err := readRange(f.file, from, end+int64(len(fieldsPrefix)))
		if err != nil {
			return "", err
		}
		if i := bytes.LastIndex(text, []byte("\n"+fieldsPrefix)); i >= 0 {
			return f.lineAt(from + int64(i) + 1)
		}
	}
	if strings.HasPrefix(head, fieldsPrefix) {
		return f.lineAt(int64(len(f.head) - len(head)))
	}
	return "", nil
}

func (f *follower) lineAt(offset int64) (string, error) {
	text, err := readRange(f.file, offset, offset+chunkBytes)
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return string(line), err
}

// readChunk parses the next whole lines. cut is the copy that was made when this file was truncated, or nil.
func (f *follower) readChunk(batch *Batch, cut *follower) error {
	start, end := f.seamStart(), min(f.Offset+chunkBytes, f.info.Size())
	if batch.Backlog = f.Offset < f.HistoryEnd; batch.Backlog {
		end = min(end, f.HistoryEnd)
	}
	// Reading the seam along with the lines shows a truncation since the last check, which the next one handles.
	data, err := readRange(f.file, start, end)
	used := int(f.Offset - start)
	overlap := min(len(data), len(f.head))
	anotherHead := start == 0 && !bytes.Equal(data[:overlap], f.head[:overlap])
	if int64(len(data)) < end-start || !f.matchesSeam(data[:used]) || anotherHead {
		f.examined = f.info.Size()
		return err
	}
	text := string(data[used:])
	rest := f.takeLines(batch, text, cut)
	if len(rest) == int(chunkBytes) {
		f.lose(batch, collector.ErrTooLong, rest)
		f.Skipping, rest = true, ""
	}
	f.moveTo(end-int64(len(rest)), data[:len(data)-len(rest)])
	if f.examined = f.Offset; end == f.info.Size() {
		f.examined = end
	}
	if rest != "" && end == f.HistoryEnd {
		f.HistoryEnd = 0 // It is no line's end after all, and must not hold up the reading.
	}
	if n := len(batch.Events); n > 0 {
		f.lastEvent = batch.Events[n-1].Time
	}
	return nil
}

// takeLines returns what follows the last whole line.
func (f *follower) takeLines(batch *Batch, text string, cut *follower) (rest string) {
	defer batch.parsedSince(time.Now())
	if f.Skipping {
		_, after, ended := strings.Cut(text, "\n")
		text, f.Skipping = after, !ended
	}
	for {
		// A writer that does not append leaves a hole of NULs after a truncation.
		text = strings.TrimLeft(text, "\x00")
		line, after, ended := strings.Cut(text, "\n")
		if !ended {
			return text
		}
		if cut == nil {
			f.add(batch, line)
		} else {
			f.addAfterCut(batch, cut.takeUnfinished(), line)
		}
		text, cut = after, nil
	}
}

// addAfterCut reads the first line of a truncated file, given the unfinished last line of its copy. They are
// two halves of one line, unless the end of the first was lost between the copying and the truncation.
func (f *follower) addAfterCut(batch *Batch, first, second string) {
	// Parsers are lenient, so a fragment and a whole line may parse together, and name the fragment's client.
	// But the second half of a line that is cut within its first field may parse alone, with half an address.
	tries := []string{second, first + second}
	if !strings.ContainsAny(first, " \t") {
		tries = []string{first + second, second}
	}
	for _, line := range tries {
		var trial Batch
		if f.add(&trial, line); trial.Skipped > 0 || trial.Lines == 0 {
			continue
		}
		if line == second && first != "" {
			f.lose(batch, errCutShort, first)
		}
		batch.Events = append(batch.Events, trial.Events...)
		batch.Raw = append(batch.Raw, trial.Raw...)
		batch.Lines++
		return
	}
	f.add(batch, first+second)
}

func (f *follower) add(batch *Batch, line string) {
	line = strings.TrimPrefix(line, byteOrderMark)
	if strings.HasPrefix(line, fieldsPrefix) {
		f.Fields = strings.Clone(line)
	} else if f.Fields != "" && f.Fields != f.stream.fields {
		// If the field list is bad, the lines under it will say so.
		_, _ = f.stream.parser.Parse(f.Fields, nil)
	}
	f.stream.fields = f.Fields
	batch.add(f.stream.parser, line)
	if f.stream.raw && strings.TrimSpace(line) != "" {
		batch.Raw = append(batch.Raw, RawLine{Path: f.Path, Fields: f.Fields, Text: strings.TrimRight(line, "\r")})
	}
}

// lose counts a line of which only a part is at hand.
func (f *follower) lose(batch *Batch, cause error, part string) {
	batch.skip(cause, part)
	if f.stream.raw {
		batch.Raw = append(batch.Raw, RawLine{Path: f.Path, Lost: cause})
	}
}

// takeUnfinished consumes the last line of a file that has been read to its end, if that line has no ending.
func (f *follower) takeUnfinished() string {
	if f.Duplicate || f.examined-f.Offset > chunkBytes {
		return ""
	}
	start := f.seamStart()
	data, err := readRange(f.file, start, f.examined)
	if err != nil || int64(len(data)) != f.examined-start {
		return ""
	}
	line := string(data[f.Offset-start:])
	f.moveTo(f.examined, data)
	return line
}
