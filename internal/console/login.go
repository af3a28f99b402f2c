package console

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
)

const (
	loginPath    = "/login"
	cookiePrefix = "levee_console_"
	// checkTime bounds a log-in's wait behind others.
	checkTime = 10 * time.Second
)

// LinkPath is where a sign-in link's secret is spent.
func LinkPath(secret string) string { return loginPath + "?link=" + secret }

// loginForm is what the log-in page shows. It posts name, password, code and next to /login.
type loginForm struct {
	// Next is the page to go to afterwards.
	Next, Name, Problem string
}

func (c *console) session(r *http.Request) (access.Session, bool) {
	for _, cookie := range r.CookiesNamed(c.cookie) {
		if session, ok := c.Guard.Session(cookie.Value); ok {
			return session, true
		}
	}
	return access.Session{}, false
}

func (c *console) askToLogIn(w http.ResponseWriter, r *http.Request) {
	form := loginForm{Next: localPath(r.URL.RequestURI())}
	if r.Method == http.MethodPost {
		form = loginForm{Next: "/", Problem: "the session has ended, so nothing was changed"}
	}
	refuse(w, http.StatusUnauthorized, form)
}

func refuse(w http.ResponseWriter, status int, form loginForm) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Cookie realm="levee", form-action="`+loginPath+`"`)
	}
	render(w, status, "login", form)
}

// localPath lets a redirect lead only to a page of the console.
func localPath(next string) string {
	u, err := url.ParseRequestURI(next)
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(u.Path, "//") || strings.Contains(u.Path, `\`) || u.Path == loginPath {
		return "/"
	}
	return u.RequestURI()
}

func (c *console) logIn(w http.ResponseWriter, r *http.Request) {
	if err := c.readForm(r); err != nil {
		refuse(w, admin.StatusOf(err), loginForm{Next: "/", Problem: err.Error()})
		return
	}
	form := loginForm{Next: localPath(r.PostForm.Get("next")), Name: r.PostForm.Get("name")}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // A TCP peer always has one.
	ctx, cancel := context.WithTimeout(r.Context(), checkTime)
	defer cancel()
	session, err := c.Guard.LogIn(ctx, peer.Addr(), form.Name, r.PostForm.Get("password"), r.PostForm.Get("code"))
	if err == nil {
		c.begin(w, r, session, "Signed in to the console.", form.Next)
		return
	}
	status := http.StatusServiceUnavailable
	if throttled, ok := errors.AsType[*access.Throttled](err); ok {
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", strconv.Itoa(int(throttled.Wait.Seconds())))
	} else if errors.Is(err, access.ErrWrong) {
		status = http.StatusUnauthorized
		// The name is left out, since people type their password there.
		c.Log.Warn("a log-in to the console failed", "from", peer.Addr())
	}
	form.Problem = err.Error()
	refuse(w, status, form)
}

func (c *console) followLink(w http.ResponseWriter, r *http.Request) {
	secret, form := r.URL.Query().Get("link"), loginForm{Next: "/"}
	if _, ok := c.session(r); ok && secret == "" {
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return
	}
	// A HEAD is some program's look at the link, and must not spend it.
	if secret != "" && r.Method == http.MethodGet {
		if session, ok := c.Guard.FollowLink(secret); ok {
			c.begin(w, r, session, "Signed in to the console by a link.", "/")
			return
		}
		if _, ok := c.session(r); ok {
			http.Redirect(w, r, "/", http.StatusSeeOther)
			return
		}
		form.Problem = "that link has been used or has expired; levee console prints a new one"
	}
	refuse(w, http.StatusUnauthorized, form)
}

func (c *console) begin(w http.ResponseWriter, r *http.Request, session access.Session, how, next string) {
	if earlier, ok := c.session(r); ok {
		c.Guard.LogOut(earlier.ID)
	}
	c.Operators.RecordOperation(r.Context(), session.Operator, "login", how)
	c.setCookie(w, session.ID, access.SessionLife)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// setCookie asks for Lax, so that a link in an alert opens its page at once. No GET changes anything.
func (c *console) setCookie(w http.ResponseWriter, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: c.cookie, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, Secure: c.Secure, SameSite: http.SameSiteLaxMode,
	})
}

func (c *console) logOut(v *visit) {
	if session, ok := c.session(v.r); ok {
		c.Guard.LogOut(session.ID)
	}
	c.setCookie(v.w, "", -time.Second)
	http.Redirect(v.w, v.r, loginPath, http.StatusSeeOther)
}
