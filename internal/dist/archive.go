package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// writeArchive uses no tar program, because GNU's and macOS's differ in their options and their bytes.
func (r *release) writeArchive(p platform, c *contents) (string, error) {
	files, err := readTree("LICENSE")
	if err != nil {
		return "", err
	}
	files["levee"] = c.binary
	files.graft("", c.manual)
	files.graft("", c.shared)
	for shell, script := range c.completions {
		files["completions/levee."+shell] = script
	}

	top := fmt.Sprintf("levee_%s_%s_%s", r.version, p.os, p.arch)
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := files[name]
		header := &tar.Header{Name: top + "/" + name, Size: int64(len(f.data)), Mode: int64(f.mode), ModTime: r.at, Uname: "root", Gname: "root"}
		if err := archive.WriteHeader(header); err != nil {
			return "", err
		}
		if _, err := archive.Write(f.data); err != nil {
			return "", err
		}
	}
	path := filepath.Join(r.folder, top+".tar.gz")
	return path, errors.Join(archive.Close(), os.WriteFile(path, gzipped(packed.Bytes(), gzip.DefaultCompression), plain))
}

// gzipped cannot fail with a valid level, since it writes to memory.
func gzipped(data []byte, level int) []byte {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, level)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}
