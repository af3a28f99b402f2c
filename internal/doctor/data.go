package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/daemon"
)

// With less free space than these, a disk cannot take the next checkpoint, or soon will not.
const leastFree, ampleFree = 32 << 20, 512 << 20

func (e *exam) checkData(_ context.Context, r *report) {
	path, err := filepath.Abs(e.settings.DataDir)
	if err != nil {
		r.on("data.folder", e.settings.DataDir).fail("give --data an absolute path", "%v", err)
		return
	}
	nearest := path
	info, err := os.Stat(nearest)
	for errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", nearest)
	}
	if err == nil {
		err = mayWrite(nearest)
	}
	s, word := r.on("data.folder", path), shellWord(path)
	switch denied := errors.Is(err, fs.ErrPermission); {
	case denied && nearest == path && info != nil && ownerOf(info) != 0 && ownerOf(info) != os.Geteuid():
		// It may well be a running service's, which a chown would lock out.
		s.fail(runAs(ownerOf(info))+"; or choose another folder with --data", "%v", err)
		return
	case denied:
		s.fail(fmt.Sprintf("as root, run mkdir -p %[1]s && chown -R %[2]d %[1]s, or choose another folder with --data", word, os.Geteuid()), "%v", err)
		return
	case err != nil:
		s.fail("choose another folder with --data", "%v", err)
		return
	}
	if nearest == path {
		checkExistingFolder(s, path, info)
		checkFormats(r.on("data.format", path), path)
	} else {
		s.ok("it does not exist yet, and this user may create it")
	}
	e.checkSpace(r.on("data.space", path), nearest)
}

func checkExistingFolder(s subject, path string, info fs.FileInfo) {
	entries, _ := os.ReadDir(path) // What cannot be listed is not judged.
	for _, entry := range entries {
		// A levee that was once started as root leaves such files.
		if err := mayRead(filepath.Join(path, entry.Name())); errors.Is(err, fs.ErrPermission) && entry.Name() != "lost+found" {
			s.fail(fmt.Sprintf("as root, run chown -R %d %s", os.Geteuid(), shellWord(path)), "%v", err)
			return
		}
	}
	switch owner := ownerOf(info); {
	case os.Geteuid() == 0 && owner != 0:
		s.warn(runAs(owner), "it belongs to user %d, but these checks ran as root, who may read and write anything", owner)
	case info.Mode().Perm()&0o077 != 0 && len(entries) > 0 && runtime.GOOS != "windows":
		s.warn("chmod 700 "+shellWord(path), "its mode is %o, so other users have access", info.Mode().Perm())
	default:
		s.ok("this user may write to it")
	}
}

func runAs(user int) string {
	return fmt.Sprintf("run it as levee's user: sudo -u '#%d' levee doctor ...", user)
}

func checkFormats(s subject, path string) {
	if err := daemon.CheckFormats(path); err != nil {
		s.failWith(err, "")
		return
	}
	s.ok("this release reads every file there")
}

func (e *exam) checkSpace(s subject, path string) {
	free, err := freeSpace(path)
	wanted := uint64(ampleFree)
	if e.settings.ClickHouse.URL != "" && e.Edge == nil {
		wanted += 2 * uint64(e.settings.ClickHouse.SpoolMiB) << 20 // Roll-ups have a spool as large again.
	}
	remedy := fmt.Sprintf("leave %s free there, or choose another disk with --data", humanize.IBytes(wanted))
	switch {
	case err != nil:
		s.skip("the free space is unknown: %v", err)
	case free < leastFree:
		s.fail(remedy, "only %s are free", humanize.IBytes(free))
	case free < wanted && e.Edge == nil:
		s.warn(remedy, "only %s are free for checkpoints, decisions and the audit", humanize.IBytes(free))
	default:
		s.ok("%s are free", humanize.IBytes(free))
	}
}
