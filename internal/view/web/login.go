package web

import (
	"context"
	"net/http"
)

// Whoever mounts the pages serves these. The login page posts the fields token and next.
const (
	LoginPath  = "/login"
	LogoutPath = "/logout"
)

// Login is what the login page says.
type Login struct {
	// Next is the page to go on to.
	Next string
	// Wrong is set after a token that the server does not know.
	Wrong bool
	// Printed is set if the server has made its own token.
	Printed bool
}

// Public serves what the login page needs, and nothing of any job.
func Public() http.Handler { return new(site).handler(nil) }

// ShowLogin answers with the page that asks for a token.
func ShowLogin(w http.ResponseWriter, hr *http.Request, status int, login Login) {
	protect(w)
	r := &request{Request: hr, site: new(site), w: w}
	if err := r.render(status, page{Template: "login", Title: "Sign in", Body: login}); err != nil {
		r.fail(err)
	}
}

type userKey struct{}

// SignedIn has the pages name a request's user, and offer to sign out.
func SignedIn(r *http.Request, user string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), userKey{}, user))
}

func (r *request) user() string {
	name, _ := r.Context().Value(userKey{}).(string)
	return name
}
