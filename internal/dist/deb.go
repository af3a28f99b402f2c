package main

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"
)

const (
	debianSource = "deployments/debian/"
	maintainer   = "levee maintainers <maintainers@users.noreply.levee.example>"
)

// debFields fill in the control file and the changelog.
type debFields struct {
	Version, Architecture, Maintainer, Date string
	InstalledKiB                            int
}

// debianVersion makes a pre-release sort before its release.
func debianVersion(version string) string { return strings.ReplaceAll(version, "-", "~") }

func (r *release) writeDeb(p platform, c *contents, stage string) (string, error) {
	source, err := readTree(debianSource)
	if err != nil {
		return "", err
	}
	fields := debFields{Version: debianVersion(r.version), Architecture: p.arch, Maintainer: maintainer, Date: r.at.Format(time.RFC1123Z)}
	changelog, err := fill(source[debianSource+"changelog"], fields)
	if err != nil {
		return "", err
	}
	// Small systems leave out /usr/share/doc, so what a levee may need lies beside it.
	files := tree{
		"usr/bin/levee":                                  c.binary,
		"etc/levee/levee.yaml":                           c.shared["deployments/systemd/levee.yaml"],
		"usr/lib/systemd/system/levee.service":           c.shared["deployments/systemd/levee.service"],
		"usr/share/bash-completion/completions/levee":    c.completions["bash"],
		"usr/share/zsh/vendor-completions/_levee":        c.completions["zsh"],
		"usr/share/fish/vendor_completions.d/levee.fish": c.completions["fish"],
		"usr/share/man/man1/levee.1.gz":                  {gzipped(source[debianSource+"levee.1"].data, gzip.BestCompression), plain},
		"usr/share/lintian/overrides/levee":              source[debianSource+"lintian-overrides"],
		"usr/share/doc/levee/changelog.gz":               {gzipped(changelog, gzip.BestCompression), plain},
		"usr/share/doc/levee/copyright":                  source[debianSource+"copyright"],
		"usr/share/doc/levee/LICENSE":                    {[]byte("copyright"), fs.ModeSymlink},
		"usr/share/doc/levee/deployments":                {[]byte("../../levee/deployments"), fs.ModeSymlink},
		"usr/share/doc/levee/examples":                   {[]byte("../../levee/examples"), fs.ModeSymlink},
	}
	files.graft("usr/share/doc/levee", c.manual)
	files.graft("usr/share/levee", c.shared)
	control, err := controlFiles(files, source, fields)
	if err != nil {
		return "", err
	}
	files.graft("DEBIAN", control)
	if err := writeTree(files, stage); err != nil {
		return "", err
	}

	path := filepath.Join(r.folder, fmt.Sprintf("levee_%s_%s.deb", fields.Version, p.arch))
	// Every dpkg reads gzip, and xz would take ten times as long.
	cmd := exec.Command("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", stage, path)
	cmd.Env = append(os.Environ(), fmt.Sprint("SOURCE_DATE_EPOCH=", r.at.Unix()))
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("dpkg-deb: %w: %s", err, output)
	}
	return path, nil
}

func controlFiles(files, source tree, fields debFields) (tree, error) {
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := files[name]
		fields.InstalledKiB += (len(f.data) + 1023) / 1024
		// dpkg keeps a conffile's sum itself.
		if f.mode.IsRegular() && !strings.HasPrefix(name, "etc/") {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), name)
		}
	}
	text, err := fill(source[debianSource+"control"], fields)
	control := tree{"control": {text, plain}, "md5sums": {sums, plain}, "conffiles": source[debianSource+"conffiles"]}
	for _, script := range []string{"postinst", "prerm", "postrm"} {
		control[script] = file{source[debianSource+script].data, runnable}
	}
	return control, err
}

func fill(form file, fields debFields) ([]byte, error) {
	var text bytes.Buffer
	parsed, err := template.New("").Parse(string(form.data))
	if err == nil {
		err = parsed.Execute(&text, fields)
	}
	return text.Bytes(), err
}

// writeTree gives the files modes that do not depend on the umask. dpkg-deb moves their times back to the release's.
func writeTree(files tree, root string) error {
	for name, f := range files {
		path := filepath.Join(root, filepath.FromSlash(name))
		if len(f.data) == 0 {
			return fmt.Errorf("the source of %s is missing or empty", name)
		}
		err := os.MkdirAll(filepath.Dir(path), runnable)
		for dir := filepath.Dir(path); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
			err = errors.Join(err, os.Chmod(dir, runnable))
		}
		if f.mode.IsRegular() {
			err = errors.Join(err, os.WriteFile(path, f.data, f.mode), os.Chmod(path, f.mode))
		} else {
			err = errors.Join(err, os.Symlink(string(f.data), path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
