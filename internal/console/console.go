// Package console is the pages in which operators review suspects and pull levers. It gets all that it shows from the API.
package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
)

const (
	maxFormBytes = 16 << 10
	// csrfField is the hidden field that every form of a signed-in page posts.
	csrfField = "csrf"
)

// Options are the console's surroundings.
type Options struct {
	API   *admin.API
	Guard *access.Guard
	// Operators gets each log-in.
	Operators admin.Operators
	// Secure says that browsers come by HTTPS, even if a proxy ends it.
	Secure bool
	// Port tells this levee's cookie from those of others on the host, which a browser would not.
	Port int
	Log  *slog.Logger
}

// page is one entry of the console's table. A POST needs the role admin and the session's CSRF token.
type page struct {
	// pattern is a method and a path, as for [http.ServeMux].
	pattern string
	serve   func(*visit)
}

// visit is one request of an operator who has signed in. A POST's form has been parsed.
type visit struct {
	w        http.ResponseWriter
	r        *http.Request
	operator access.Operator
	csrf     string
	// api acts as the operator.
	api *admin.Client
}

type console struct {
	Options
	cookie  string
	origins *http.CrossOriginProtection
}

// New makes the console. It answers 401 and the log-in form to whoever has no session.
func New(options Options) http.Handler {
	c := &console{Options: options, cookie: fmt.Sprint(cookiePrefix, options.Port), origins: http.NewCrossOriginProtection()}
	if c.Secure {
		c.cookie = "__Host-" + c.cookie
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+loginPath, c.followLink)
	mux.HandleFunc("POST "+loginPath, c.logIn)
	mux.Handle("POST /logout", c.signedIn(access.Viewer, c.logOut))
	mux.Handle("/", c.signedIn(access.Viewer, func(v *visit) { v.fail(admin.Errorf(http.StatusNotFound, "there is no such page")) }))
	for _, p := range pages() {
		mux.Handle(p.pattern, c.signedIn(access.Admin, p.serve))
	}
	policy := fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; connect-src 'self'; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'", hashSource(stylesheet), hashSource(script))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		// With no-referrer, a browser would post an Origin of null.
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		mux.ServeHTTP(w, r)
	})
}

func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// signedIn lets any operator read, and those with the role post.
func (c *console) signedIn(toPost access.Role, serve func(*visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, ok := c.session(r)
		if !ok {
			c.askToLogIn(w, r)
			return
		}
		v := &visit{w: w, r: r, operator: session.Operator, csrf: session.CSRF, api: c.API.ClientFor(session.Operator)}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			if err := c.checkPost(v, toPost); err != nil {
				v.fail(err)
				return
			}
		}
		serve(v)
	})
}

func (c *console) checkPost(v *visit, needed access.Role) error {
	if err := c.readForm(v.r); err != nil {
		return err
	}
	if subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get(csrfField)), []byte(v.csrf)) != 1 {
		return admin.Errorf(http.StatusForbidden, "the form belongs to an earlier session, so nothing was changed; load the page again")
	}
	if !v.operator.Role.Covers(needed) {
		return admin.Errorf(http.StatusForbidden, "this needs the role %s, and %s is a %s", needed, v.operator.Name, v.operator.Role)
	}
	return nil
}

func (c *console) readForm(r *http.Request) error {
	if c.origins.Check(r) != nil {
		return admin.Errorf(http.StatusForbidden, "the form was sent from another site")
	}
	err := r.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return admin.Errorf(http.StatusRequestEntityTooLarge, "the form is larger than %d KiB", maxFormBytes>>10)
	}
	if err != nil {
		return admin.Errorf(http.StatusBadRequest, "the form cannot be read: %.200s", err)
	}
	return nil
}

// field gives a value of the form or of its action.
func (v *visit) field(name string) string { return v.r.Form.Get(name) }
