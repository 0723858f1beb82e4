package bus

import (
	"crypto/subtle"
	"crypto/tls"
	"net"

	"github.com/nats-io/nats-server/v2/server"

	"longpole/internal/job"
)

// Access says where a service's own NATS server listens, and whom it lets in.
type Access struct {
	// Address is nil for a server that nothing outside can reach.
	Address *net.TCPAddr
	TLS     *tls.Config
	// Identify returns the holder of a token or password. An administrator
	// may do anything, and others what SubmitterSubjects allows.
	Identify func(secret string) (who job.Principal, known bool)
}

type authenticator struct {
	Access
	// own is the token of this process.
	own string
}

func (a *authenticator) Check(client server.ClientAuthentication) bool {
	given := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(given.Token), []byte(a.own)) == 1 {
		return true
	}
	who, known := a.Identify(given.Token + given.Password)
	if known && !who.Admin {
		publish, subscribe := SubmitterSubjects(who.Name)
		client.RegisterUser(&server.User{Username: who.Name, Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: publish}, Subscribe: &server.SubjectPermission{Allow: subscribe},
		}})
	}
	return known
}

// SubmitterSubjects returns all that a user needs to submit, follow and cancel their own jobs, and to watch their own runs.
func SubmitterSubjects(owner string) (publish, subscribe []string) {
	live := LiveSubjects + owner + ".>"
	return []string{SubmitSubject(owner), GetSubjects + owner + ".*", SummarySubjects + owner + ".*", CancelSubjects + owner + ".*", live},
		[]string{StatusSubjects + owner + ".>", EndedSubjects + owner + ".>", RefusedSubjects + owner, live, Inbox(owner) + ".>"}
}
