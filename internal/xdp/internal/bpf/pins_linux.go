package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/xdp/internal/filter"
)

// layoutVersion names the folder of the maps. Those of another version are never read. Unless too new, they are replaced.
var layoutVersion = fmt.Sprint("v", compat.PacketFilter.Version())

// pins is one interface's folder. The link and the pause switch are the same in every layout, so they lie at its top.
type pins string

func pinsOf(root, device string) pins {
	// The file system forbids dots, and interface names forbid colons.
	return pins(filepath.Join(root, strings.ReplaceAll(device, ".", ":")))
}

func (p pins) link() string { return filepath.Join(string(p), "link") }

func (p pins) ofMap(name string) string {
	if name == leveeMapPause {
		return filepath.Join(string(p), name)
	}
	return filepath.Join(string(p), layoutVersion, name)
}

// checkFileSystem looks at the nearest folder that exists.
func (p pins) checkFileSystem() error {
	for path := string(p); ; path = filepath.Dir(path) {
		var info unix.Statfs_t
		err := unix.Statfs(path, &info)
		switch {
		case errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path):
		case err != nil:
			return fmt.Errorf("look at %s: %w", path, err)
		case uint32(info.Type) != unix.BPF_FS_MAGIC:
			return fmt.Errorf("%s is not on a BPF file system (mount -t bpf bpf /sys/fs/bpf, or set xdp.pin_dir)", filepath.Dir(string(p)))
		default:
			return nil
		}
	}
}

// reusable opens the pinned maps that fit the program. The caller closes them.
func (p pins) reusable(spec *ebpf.CollectionSpec) map[string]*ebpf.Map {
	found := map[string]*ebpf.Map{}
	for name, wanted := range spec.Maps {
		if m, err := ebpf.LoadPinnedMap(p.ofMap(name), nil); err == nil && wanted.Compatible(m) == nil {
			found[name] = m
		} else if err == nil {
			m.Close()
		}
	}
	return found
}

// pinMaps pins those that are not. A pin that holds another map gives way only if replace is set.
func (p pins) pinMaps(maps map[string]*ebpf.Map, replace bool) error {
	if err := os.MkdirAll(filepath.Join(string(p), layoutVersion), 0o700); err != nil {
		return err
	}
	for name, m := range maps {
		path := p.ofMap(name)
		if pinned, err := ebpf.LoadPinnedMap(path, nil); err == nil {
			keep := !replace || idOf(pinned) == idOf(m)
			if pinned.Close(); keep {
				continue
			}
		}
		if err := errors.Join(m.Unpin(), os.RemoveAll(path), m.Pin(path)); err != nil {
			return fmt.Errorf("pin the map %s: %w", name, err)
		}
	}
	return nil
}

func idOf(m *ebpf.Map) (id ebpf.MapID) {
	if info, err := m.Info(); err == nil {
		id, _ = info.ID()
	}
	return id
}

func (p pins) removeOtherLayouts() error {
	entries, err := os.ReadDir(string(p))
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != layoutVersion && versionOf(entry.Name()) >= 0 {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(p), entry.Name())))
		}
	}
	return err
}

// versionOf gives -1 for a name that is no layout's.
func versionOf(name string) int {
	digits, ok := strings.CutPrefix(name, "v")
	if version, err := strconv.ParseUint(digits, 10, 16); ok && err == nil {
		return int(version)
	}
	return -1
}

// Version gives the highest layout that is pinned for an interface, or 0.
func Version(root, device string) (version int) {
	p := pinsOf(root, device)
	if found, _ := p.exists(); !found {
		return 0
	}
	entries, _ := os.ReadDir(string(p)) // Whoever needs the folder reports that.
	for _, entry := range entries {
		version = max(version, versionOf(entry.Name()))
	}
	return version
}

// exists is false for a folder that levee did not make, whatever its name.
func (p pins) exists() (bool, error) {
	if _, err := os.Stat(string(p)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if p.checkFileSystem() != nil {
		return false, nil
	}
	_, err := os.Stat(p.ofMap(leveeMapPause))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(p.link())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Remove detaches the program and deletes all that is pinned for an interface. It reports whether there was anything.
func Remove(root, device string) (bool, error) {
	p := pinsOf(root, device)
	if found, err := p.exists(); !found {
		return false, err
	}
	pinned, _, err := p.openLink(device)
	if errors.Is(err, ErrForeign) {
		return true, err
	}
	if pinned != nil {
		// Losing its pin also detaches a link, but only a moment later.
		err = errors.Join(pinned.Detach(), pinned.Close())
	}
	if removeErr := os.RemoveAll(string(p)); removeErr != nil {
		return true, errors.Join(err, removeErr)
	}
	_ = unix.Rmdir(root) // It stays while other interfaces use it.
	return true, nil
}

// SetPaused works the switch of an interface's program. It reports whether there is one.
func SetPaused(root, device string, paused bool) (bool, error) {
	p := pinsOf(root, device)
	if found, err := p.exists(); !found {
		return false, err
	}
	m, err := ebpf.LoadPinnedMap(p.ofMap(leveeMapPause), nil)
	if err != nil {
		return true, fmt.Errorf("open the pause switch: %w", err)
	}
	defer m.Close()
	return true, m.Put(onlyEntry, leveePause{Paused: uint32(flag(paused))})
}

// Inspect reads an interface's pinned state, and counts the unexpired entries of each list. It gives nil if nothing is attached.
func Inspect(root, device string) (state *filter.State, live [filter.NumLists]int, err error) {
	p := pinsOf(root, device)
	if found, err := p.exists(); !found {
		return nil, live, err
	}
	f := &Filter{maps: map[string]*ebpf.Map{}}
	defer f.Close()
	var pinned link.Link
	if pinned, f.mode, err = p.openLink(device); pinned == nil {
		return nil, live, err
	}
	f.link = pinned
	for _, name := range append(listMaps[:], leveeMapPause, leveeMapCounters) {
		if f.maps[name], err = ebpf.LoadPinnedMap(p.ofMap(name), nil); err != nil {
			return nil, live, fmt.Errorf("the state is not in layout %s, which this release reads: %w", layoutVersion, err)
		}
	}
	return filter.Inspect(f)
}
