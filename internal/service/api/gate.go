package api

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"longpole/internal/job"
)

type principalKey struct{}

// Principal is who made a request that reached Options.UI. For any other request it is nobody, who sees no job.
func Principal(r *http.Request) job.Principal {
	who, _ := r.Context().Value(principalKey{}).(job.Principal)
	return who
}

// gate decides who a request is from, and whether a browser was tricked into making it.
type gate struct {
	keys *keyring
	// open lets everyone in as an administrator.
	open    bool
	anyHost bool
	hosts   []string
	origins http.CrossOriginProtection
}

func newGate(o Options, exposed bool, ownToken string) (*gate, error) {
	g := &gate{
		keys: newKeyring(), open: o.Insecure && o.TokensFile == "" && o.Token == "",
		anyHost: exposed && len(o.Hosts) == 0, hosts: []string{"localhost"},
	}
	for _, host := range o.Hosts {
		g.hosts = append(g.hosts, strings.ToLower((&url.URL{Host: host}).Hostname()))
	}
	if o.Token != "" {
		if err := g.keys.add(admin, o.Token); err != nil {
			return nil, err
		}
	}
	if o.TokensFile != "" {
		if err := g.keys.load(o.TokensFile); err != nil {
			return nil, err
		}
	}
	return g, g.keys.add(admin, ownToken)
}

// guard passes on only requests with a principal.
func (g *gate) guard(next http.Handler) http.Handler {
	return handlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if err := g.checkHost(r); err != nil {
			return err
		}
		if r.Method == http.MethodGet && r.URL.Query().Has("token") && !strings.HasPrefix(r.URL.Path, "/api/") {
			return g.logIn(w, r)
		}
		who, err := g.identify(r)
		if err != nil {
			return err
		}
		if record, ok := w.(*response); ok {
			record.user = who.Name
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), principalKey{}, who)))
		return nil
	})
}

// checkHost stops a foreign site that has pointed its own name at this server.
func (g *gate) checkHost(r *http.Request) error {
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if g.anyHost || net.ParseIP(name) != nil || slices.Contains(g.hosts, name) {
		return nil
	}
	return forbidden(fmt.Sprintf("this server does not answer to the name %.80q; use its address, or start it with --allow-host", name))
}

func (g *gate) identify(r *http.Request) (job.Principal, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && !g.open {
		if who, found := g.keys.find(g.keys.session(strings.TrimSpace(token))); found {
			return who, nil
		}
		return job.Principal{}, errWrongToken
	}
	// Only a token shows that the request was meant: a browser adds its cookie whichever page asks.
	if g.origins.Check(r) != nil {
		return job.Principal{}, forbidden("a page of another site may not make this request")
	}
	if g.open {
		return admin, nil
	}
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		if who, found := g.keys.find(cookie.Value); found {
			return who, nil
		}
	}
	return job.Principal{}, errNoToken
}

// cookieName holds the port, as servers on one host share their cookies.
func cookieName(r *http.Request) string { return "longpole" + (&url.URL{Host: r.Host}).Port() }

// logIn trades the token in a URL for a cookie, and takes it out of the address bar.
func (g *gate) logIn(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	if !g.open {
		session := g.keys.session(query.Get("token"))
		if _, found := g.keys.find(session); !found {
			return errWrongToken
		}
		http.SetCookie(w, &http.Cookie{
			Name: cookieName(r), Value: session, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
			Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
		})
	}
	query.Del("token")
	// Two slashes at the start would name another host.
	target := url.URL{Path: "/" + strings.TrimLeft(r.URL.Path, "/"), RawQuery: query.Encode()}
	w.Header().Set("Location", target.String())
	w.WriteHeader(http.StatusSeeOther)
	return nil
}
