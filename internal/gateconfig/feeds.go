package gateconfig

import (
	"fmt"
	"path/filepath"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/certs"
	"github.com/levee/levee/internal/config"
)

// CheckFeeds reads the feeds' certificates, of settings that were read from path. A gate starts without them, and warns.
func CheckFeeds(settings *config.Config, path string) error {
	var problems config.Problems
	for i := range settings.Gate.Feeds {
		files := &settings.Gate.Feeds[i].TLS
		if _, err := certs.Client(files.CA, files.Cert, files.Key); err != nil {
			problems = append(problems, config.Problem{Key: fmt.Sprintf("gate.feeds[%d].tls", i), Message: err.Error()})
		}
	}
	if problems != nil {
		return config.Locate(path, problems)
	}
	return nil
}

// feeds gives none without a folder, so that a gate that only rehearses fetches nothing.
func feeds(from []config.Feed, folder string) (all []enforcer.Feed) {
	for i := 0; folder != "" && i < len(from); i++ {
		f, s := &from[i], from[i].Source()
		all = append(all, enforcer.Feed{
			Name: f.Name, URL: s.URL, File: s.File, Header: s.Header, Token: s.Token, CAFile: s.CAFile, CertFile: s.CertFile, KeyFile: s.KeyFile,
			CopyFile: filepath.Join(folder, f.Name+".list"), Every: f.Every, MaxAge: f.MaxAge,
			ListField: s.List, AddressField: s.Address, ScoreField: s.ScoreField, ExpiresField: s.Expires, MaxScore: s.FullScore, Score: s.Score,
			BlockScore: f.Blocks(), SuspectScore: f.SuspectScore, SuspectStep: config.Enforcement(f.SuspectStep).Action(),
			Sites: f.Sites, Observe: f.Observe,
		})
	}
	return all
}
