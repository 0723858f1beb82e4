package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"longpole/internal/view/web"
)

// maxLoginForm has room for a token and the address to go on to.
const maxLoginForm = 64 << 10

// pages is guard for what a browser asks for: it adds logging in and out, and answers a stranger with the login page.
func (g *gate) pages(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", web.Public())
	mux.Handle("GET "+web.LoginPath, handlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if g.open {
			return redirect(w, "/")
		}
		web.ShowLogin(w, r, http.StatusOK, web.Login{Next: "/", Printed: g.printed})
		return nil
	}))
	mux.Handle("POST "+web.LoginPath, handlerFunc(g.logInByForm))
	mux.Handle("POST "+web.LogoutPath, handlerFunc(g.logOut))
	mux.Handle("/", handlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		who, err := g.identify(r)
		if err != nil {
			back := "/"
			if r.Method == http.MethodGet {
				back = localAddress(r.URL)
			}
			return g.askForToken(w, r, back, err)
		}
		if !g.open && !g.alone {
			r = web.SignedIn(r, who.Name)
		}
		admit(w, r, who, next)
		return nil
	}))
	return handlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if err := g.checkHost(r); err != nil {
			return err
		}
		if r.Method == http.MethodGet && r.URL.Query().Has("token") {
			return g.logIn(w, r, tokenIn(r.URL), localAddress(r.URL))
		}
		mux.ServeHTTP(w, r.WithContext(r.Context())) // A copy, or mux would change the route that is logged.
		return nil
	})
}

// tokenIn takes a token as it was pasted into an address. No token has a space, so each stands for a plus sign.
func tokenIn(u *url.URL) string { return strings.ReplaceAll(u.Query().Get("token"), " ", "+") }

// localAddress keeps only the path and query of an address, without any token.
func localAddress(u *url.URL) string {
	query := u.Query()
	query.Del("token")
	// Two slashes at the start would name another host.
	return (&url.URL{Path: "/" + strings.TrimLeft(u.Path, "/"), RawQuery: query.Encode()}).String()
}

func redirect(w http.ResponseWriter, to string) error {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// askForToken shows the login page in place of a refusal that a token would mend, if a person is to read it.
func (g *gate) askForToken(w http.ResponseWriter, r *http.Request, next string, refusal error) error {
	if !hasCode(refusal, codeUnauthorized) || !strings.Contains(r.Header.Get("Accept"), "text/html") {
		return refusal
	}
	if record, ok := w.(*response); ok {
		record.err = refusal
	}
	w.Header().Set("WWW-Authenticate", challenge)
	web.ShowLogin(w, r, http.StatusUnauthorized, web.Login{Next: next, Wrong: errors.Is(refusal, errWrongToken), Printed: g.printed})
	return nil
}

func (g *gate) logInByForm(w http.ResponseWriter, r *http.Request) error {
	if err := g.checkOrigin(r); err != nil {
		return err
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxLoginForm)
	next, _ := url.Parse(r.PostFormValue("next")) // Without one, the list of jobs will do.
	return g.logIn(w, r, strings.TrimSpace(r.PostFormValue("token")), localAddress(cmp.Or(next, new(url.URL))))
}

// logIn trades a token for a cookie.
func (g *gate) logIn(w http.ResponseWriter, r *http.Request, token, next string) error {
	if !g.open {
		who, found := g.keys.holder(token)
		if !found {
			return g.askForToken(w, r, next, errWrongToken)
		}
		g.endSessions(r)
		http.SetCookie(w, sessionCookie(r, g.keys.startSession(who)))
	}
	return redirect(w, next)
}

func (g *gate) logOut(w http.ResponseWriter, r *http.Request) error {
	if err := g.checkOrigin(r); err != nil {
		return err
	}
	g.endSessions(r)
	gone := sessionCookie(r, "")
	gone.MaxAge = -1
	http.SetCookie(w, gone)
	return redirect(w, web.LoginPath)
}

func (g *gate) endSessions(r *http.Request) {
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		g.keys.endSession(cookie.Value)
	}
}

// sessionCookie is Lax, so that it comes with a link from a mail or a wiki. No GET changes a job, and checkOrigin guards the rest.
func sessionCookie(r *http.Request, session string) *http.Cookie {
	scheme, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",") // Each proxy on the way may add its own.
	return &http.Cookie{
		Name: cookieName(r), Value: session, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || scheme == "https",
	}
}

// cookieName holds the port, as servers on one host share their cookies.
func cookieName(r *http.Request) string { return "longpole" + (&url.URL{Host: r.Host}).Port() }
