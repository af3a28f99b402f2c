package console

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/internal/termtext"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed assets/console.css
	ownStyles string

	// The content policy allows these two by their hashes, so a page must hold each byte for byte.
	stylesheet = chart.Stylesheet + ownStyles
	//go:embed assets/console.js
	script string
)

// templates are parsed on first use, so that no other command pays for them. Each page has its own copy of the shared ones.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions()).ParseFS(templateFiles, "templates/shared/*.html"))
	files, _ := templateFiles.ReadDir("templates") // It is embedded.
	all := map[string]*template.Template{}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".html"); ok {
			all[name] = template.Must(template.Must(shared.Clone()).ParseFS(templateFiles, path.Join("templates", file.Name())))
		}
	}
	return all
})

func functions() template.FuncMap {
	return template.FuncMap{
		"stylesheet": func() template.CSS { return template.CSS(stylesheet) },
		"script":     func() template.JS { return template.JS(script) },
		"number":     number, "count": count, "percent": chart.Percent, "roughly": admin.Roughly, "stamp": stamp,
		"sentence": sentence, "words": words, "siteName": siteName, "traits": traitsText, "guardText": guardText, "cause": causeText,
		"step": stepBadge, "recordBadge": recordBadge, "stateBadge": stateBadge, "compare": chart.Compare,
		"subjectLink": subjectLink, "link": link,
	}
}

// render writes a whole page or none. Templates escape markup; this also shows, wherever it came from,
// each character that would hide or reorder text. A form therefore carries a subject in its URL, where it is exact.
func render(w http.ResponseWriter, status int, name string, data any) {
	var page bytes.Buffer
	if err := templates()[name].Execute(&page, data); err != nil {
		http.Error(w, "The page could not be drawn: "+termtext.Clean(err.Error()), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, termtext.CleanLines(page.String())) // Only a browser that has left makes this fail.
}

type errorPage struct {
	*frame
	Code    int
	Problem string
}

func (v *visit) fail(err error) {
	code := cmp.Or(admin.StatusOf(err), http.StatusInternalServerError)
	f, _ := v.newFrame("") // The problem is worth showing without the status.
	f.Title = cmp.Or(map[int]string{
		http.StatusBadRequest: "That cannot be read", http.StatusForbidden: "That is not allowed", http.StatusNotFound: "Not found",
		http.StatusConflict: "Not possible here", http.StatusRequestEntityTooLarge: "That is too large",
	}[code], "levee cannot answer just now")
	render(v.w, code, "error", errorPage{f, code, err.Error()})
}

func (v *visit) download(name string, err error, fetch func() ([]byte, error)) {
	var file []byte
	if err == nil {
		file, err = fetch()
	}
	if err != nil {
		v.fail(err)
		return
	}
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="levee-%s.csv"`, name))
	_, _ = v.w.Write(file) // Only a browser that has left makes this fail.
}
