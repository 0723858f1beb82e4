package service_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service"
	"longpole/internal/testing/rig"
)

const servicePassword, adaPassword = "the-password-of-the-service", "the-password-of-ada"

// certificate makes one that is its own authority, for a server at the site's address and for clients.
func (s *site) certificate(name string) (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.ParseIP(s.Host)}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = name
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return s.write(name+".pem", encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)))),
		s.write(name+".key", encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private))))
}

// wantPlainLogs wants longpole's logs to be JSON, with none of the secrets.
func (s *site) wantPlainLogs(secrets ...string) {
	s.Helper()
	for _, p := range s.Processes() {
		for line := range strings.Lines(p.Log()) {
			if !strings.HasPrefix(p.Name, "nats") && !json.Valid([]byte(line)) {
				s.Errorf("%s has logged %q", p.Name, line)
			}
			s.wantNone(line, secrets...)
		}
	}
}

func (s *site) wantNone(text string, secrets ...string) {
	s.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			s.Errorf("a secret is in %q", text)
		}
	}
}

// wantSubmitter wants ada to be able to do all that the manual says, and nothing else. operator may do anything.
func wantSubmitter(s *site, url, ca string, operator *nats.Conn) {
	flags := []string{"--nats", url, "--nats-ca", ca, "--nats-user", "ada", "--nats-password", adaPassword}
	summary := decode[result.Summary](s.longpole(append([]string{"submit", smallTrace(), "--wait", "--json"}, flags...)...))
	if summary.Ranks != 8 || summary.Ticket.Owner != "ada" {
		s.Errorf("got %d ranks for %+v", summary.Ranks, summary.Ticket)
	}
	s.wantText(s.refused(append([]string{"submit", smallTrace(), "--owner", "bob"}, flags...)...), "does not let you act as bob")

	denials := make(chan error, 100)
	conn, err := nats.Connect(url, nats.RootCAs(ca), nats.UserInfo("ada", adaPassword), nats.CustomInboxPrefix(bus.Inbox("ada")),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denials <- err }))
	s.check(err)
	defer conn.Close()
	wantDenied := func(subject string, err error) {
		s.check(err, conn.Flush())
		select {
		case err := <-denials:
			s.wantText(err.Error(), "Permissions Violation", subject)
		case <-s.ctx.Done():
			s.Fatalf("ada may use %s", subject)
		}
	}
	bobs := decode[job.Status](s.request(operator, "longpole.v1.submit.bob", submission(otherTrace(), ""))).ID
	for _, subject := range []string{
		"longpole.v1.task.j.scan", "longpole.v1.express.j.scan", "longpole.v1.outcome.j.r", "longpole.v1.job.j", "longpole.v1.settings",
		"longpole.v1.scratch.j", "longpole.v1.ask", "longpole.v1.worker", "longpole.v1.cancel.bob." + bobs, "longpole.v1.ended.ada.j",
		"$JS.API.STREAM.INFO.LONGPOLE_V1_TASKS", "$KV.LONGPOLE_V1_LEASE.leader",
	} {
		wantDenied(subject, conn.Publish(subject, nil))
	}
	for _, subject := range []string{">", "longpole.v1.task.>", "longpole.v1.status.*.*", "longpole.v1.ended.bob.>", "longpole.v1.submit.*", "_INBOX.>"} {
		_, err := conn.SubscribeSync(subject)
		wantDenied(subject, err)
	}
	for _, verb := range []string{"get", "summary", "cancel"} {
		s.wantText(s.request(conn, "longpole.v1."+verb+".ada."+bobs, ""), "not_found")
	}

	// Nor does the coordinator publish for her, to a reply subject of her choice.
	const elsewhere = "longpole.v1.task.j.scan"
	ends, refusals := s.subscribe(conn, "longpole.v1.ended.ada.>"), s.subscribe(conn, "longpole.v1.refused.ada")
	s.check(conn.PublishRequest("longpole.v1.submit.ada", elsewhere, nil), conn.PublishRequest("longpole.v1.submit.ada", elsewhere, []byte(submission(otherTrace(), ""))))
	s.wantText(refusals()+ends(), "invalid", `"done"`)
	if status, err := (service.Client{Conn: conn, Owner: "ada"}).Cancel(s.ctx, "last"); err != nil || status.Owner != "ada" {
		s.Errorf("cancelling gave %+v, %v", status, err)
	}
	for _, p := range s.Processes() {
		if p.Count("dropping a malformed task") > 0 {
			s.Errorf("%s got a reply for a task", p.Name)
		}
	}
	tasks := must(must(jetstream.New(operator)).Stream(s.ctx, "LONGPOLE_V1_TASKS"))
	if _, err := tasks.GetLastMsgForSubject(s.ctx, elsewhere); !errors.Is(err, jetstream.ErrMsgNotFound) {
		s.Errorf("a reply has become a task (%v)", err)
	}
}

func TestDocumentedPermissionsOverTLS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cert, key := s.certificate("nats")
	_, block, _ := strings.Cut(manual(t), "```\nauthorization")
	block, _, _ = strings.Cut(block, "```")
	s.startNATS(oldestNATS(t), 1, fmt.Sprintf("SERVICE_PASSWORD: %q\nADA_PASSWORD: %q\ntls { cert_file: %q, key_file: %q, timeout: 30 }\nauthorization%s",
		servicePassword, adaPassword, cert, key, block))
	url := s.NATS
	s.start("coordinator", "--verbose", "--nats-ca", cert, "--nats-user", "longpole", "--nats-password", servicePassword)
	s.NATS = strings.Replace(url, "//", "//longpole:"+servicePassword+"@", 1)
	s.start("worker", "--verbose", "--nats-ca", cert)
	wantSubmitter(s, url, cert, s.connect(nats.RootCAs(cert)))
	s.wantPlainLogs(servicePassword, adaPassword, rig.Token)

	stranger, _ := s.certificate("stranger")
	s.wantText(s.refused("submit", smallTrace(), "--nats", s.NATS, "--nats-ca", stranger), "certificate")
	complaints := s.refused("worker", "--nats", strings.Replace(s.NATS, "longpole:", "nobody:", 1), "--nats-ca", cert)
	s.wantText(strings.ToLower(complaints), "authorization violation")
	s.wantNone(complaints, servicePassword)
}

func TestServeHoldsItsUsersToThePermissionsOverTLS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cert, key := s.certificate("serve")
	serve := must(s.Role("serve", "--verbose", "--trace-root", traceRoot, "--tls-cert", cert, "--tls-key", key, "--tokens", s.write("tokens", "ada "+adaPassword)))
	s.check(serve.Start(), serve.Await(s.ctx, "print its addresses", func() bool { return strings.Count(serve.Output(), "\n") == 2 }))
	printed := strings.Fields(serve.Output())
	s.wantText(printed[3], "tls://"+s.Host)
	wantSubmitter(s, printed[3], cert, s.connect(nats.RootCAs(cert)))
	// What she has submitted over NATS is hers over HTTP.
	if jobs := decode[[]job.Ticket](s.longpole("jobs", "--json", "--server", printed[1], "--ca", cert, "--token", adaPassword)); len(jobs) != 2 {
		t.Errorf("ada sees %+v", jobs)
	}
	s.wantText(s.refused("submit", smallTrace(), "--nats", printed[3], "--nats-ca", cert, "--nats-token", servicePassword), "Authorization Violation")
	s.wantPlainLogs(servicePassword, adaPassword, rig.Token)
	s.wantNone(serve.Output(), adaPassword, rig.Token)
}

func TestKeysAndClientCertificates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cert, key := s.certificate("both")
	pair := must(nkeys.CreateUser())
	seed := string(must(pair.Seed()))
	s.startNATS(oldestNATS(t), 1, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 30 }\nauthorization { users = [{nkey: %[3]s}] }",
		cert, key, must(pair.PublicKey())))
	flags := []string{"--nats", s.NATS, "--nats-ca", cert, "--nats-nkey", s.write("seed", seed+"\n"), "--nats-cert", cert, "--nats-key", key}
	s.start("coordinator", flags...)
	s.start("worker", flags...)
	s.wantText(s.longpole(append([]string{"submit", otherTrace(), "--wait"}, flags...)...), "4 ranks")
	s.wantText(s.refused(append([]string{"submit", otherTrace()}, flags[:6]...)...), "cannot connect to NATS")
	s.wantPlainLogs(seed)
}

func TestListenersRefuseOtherAddressesWithoutCredentials(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nowhere := must(s.Address())
	for _, args := range [][]string{
		{"serve", "--listen", "0.0.0.0:0"},
		{"serve", "--listen", ":0", "--nats-listen", "0.0.0.0:0"},
		{"coordinator", "--nats", nowhere, "--listen", "0.0.0.0:0"},
		{"worker", "--nats", nowhere, "--listen", "0.0.0.0:0"},
	} {
		s.wantText(s.refused(args...), "can be reached from other machines", "--insecure")
	}
}

func TestMalformedAddressIsNotQuoted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nowhere := must(s.Address())
	for _, password := range []string{"hidden%zz", "hidden/x", "hidden#x", "hidden x", "hidden,x"} {
		complaints := s.refused("submit", otherTrace(), "--nats", "nats://ada:"+password+"@"+nowhere)
		s.wantText(complaints, "not of the form")
		s.wantNone(complaints, "hidden")
	}
}
