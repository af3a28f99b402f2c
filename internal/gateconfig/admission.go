package gateconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
)

const maxFallbackBytes = 1 << 20

// CheckFallbacks reads the fallbacks' files of settings that were read from path, and gives each mistake with its line.
func CheckFallbacks(settings *config.Config, path string) error {
	if _, problems := admission(&settings.Gate.Admission); problems != nil {
		return config.Locate(path, problems)
	}
	return nil
}

func admission(from *config.GateAdmission) (a enforcer.Admission, problems config.Problems) {
	kept := &from.LastGood
	a = enforcer.Admission{
		InFlight: from.InFlight, Waiting: from.Waiting, MaxWait: from.MaxWait, RetryShare: from.RetryShare,
		LastGood: enforcer.LastGood{Routes: kept.Routes, MaxAge: kept.MaxAge, MaxBytes: kept.MaxMiB << 20, IgnoreHeaders: kept.IgnoreHeaders},
	}
	// An in_flight of 0 turns the cap off, and the rest can stay in the file.
	if from.InFlight > 0 {
		for _, p := range from.Priorities {
			a.Priorities = append(a.Priorities, enforcer.Priority(p))
		}
	}
	for i, f := range from.Fallbacks {
		body, contentType := []byte(f.Body), cmp.Or(f.ContentType, mime.TypeByExtension(filepath.Ext(f.File)))
		if f.File != "" {
			var err error
			if body, err = readFallback(f.File); err != nil {
				problems = append(problems, config.Problem{File: "the config", Key: fmt.Sprintf("gate.admission.fallbacks[%d].file", i), Message: err.Error()})
			}
		}
		if contentType == "" && json.Valid(body) {
			contentType = "application/json"
		}
		a.Fallbacks = append(a.Fallbacks, enforcer.Fallback{
			Sites: f.Sites, Routes: f.Routes, Methods: f.Methods, Status: f.Status, ContentType: contentType, Body: body,
		})
	}
	return a, problems
}

// readFallback gives a file with a byte order mark as UTF-8, and any other as it is.
func readFallback(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	body, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFallbackBytes+1))
	if len(body) > maxFallbackBytes {
		return nil, errors.New("is larger than 1 MiB")
	}
	return body, err
}
