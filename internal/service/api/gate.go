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
	open bool
	// printed is set if the only token is the random one, and alone if there is no service, and so no users to tell apart.
	printed, alone bool
	anyHost        bool
	hosts          []string
	origins        http.CrossOriginProtection
}

func newGate(o Options, exposed bool, ownToken string) (*gate, error) {
	g := &gate{
		keys: newKeyring(), open: o.Insecure && o.TokensFile == "" && o.Token == "",
		printed: o.randomToken(), anyHost: exposed && len(o.Hosts) == 0, hosts: []string{"localhost"},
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
		who, err := g.identify(r)
		if err == nil {
			admit(w, r, who, next)
		}
		return err
	})
}

func admit(w http.ResponseWriter, r *http.Request, who job.Principal, next http.Handler) {
	if record, ok := w.(*response); ok {
		record.user = who.Name
	}
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), principalKey{}, who)))
}

// checkOrigin stops a foreign page from changing anything, as a browser may add its cookie whichever page asks.
func (g *gate) checkOrigin(r *http.Request) error {
	if g.origins.Check(r) != nil {
		return forbidden("a page of another site may not make this request")
	}
	return nil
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
		if who, found := g.keys.holder(strings.TrimSpace(token)); found {
			return who, nil
		}
		return job.Principal{}, errWrongToken
	}
	if err := g.checkOrigin(r); err != nil {
		return job.Principal{}, err
	}
	if g.open {
		return admin, nil
	}
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		if who, found := g.keys.signedIn(cookie.Value); found {
			return who, nil
		}
	}
	return job.Principal{}, errNoToken
}
