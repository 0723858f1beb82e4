package bus

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/job"
)

// Door says where a service's own NATS server listens, and whom it lets in.
type Door struct {
	// Address is nil for a server that nothing outside can reach.
	Address *net.TCPAddr
	TLS     *tls.Config
	// Identify returns the holder of a token or password. An administrator
	// may do anything, and others what SubmitterSubjects allows.
	Identify func(secret string) (who job.Principal, known bool)
}

// StartService starts the server of a service, whose streams under dir outlast it.
func StartService(dir string, door Door, log *zap.Logger) (*Host, error) {
	keeper := &doorkeeper{Door: door, own: rand.Text()}
	options := &server.Options{
		StoreDir: dir, SyncInterval: time.Second, DontListen: door.Address == nil,
		CustomClientAuthentication: keeper, AuthTimeout: requestTimeout.Seconds(),
		TLSConfig: door.TLS, TLSTimeout: requestTimeout.Seconds(),
		// A submitter that stops reading must not hold up the coordinator for long.
		WriteDeadline: requestTimeout,
	}
	if door.Address != nil {
		if options.Host, options.Port = door.Address.IP.String(), door.Address.Port; options.Port == 0 {
			options.Port = server.RANDOM_PORT
		}
	}
	s, conn, err := launch(options, log, nats.Token(keeper.own), nats.MaxReconnects(-1), nats.ReconnectWait(pullPause))
	if err != nil {
		return nil, err
	}
	return &Host{server: s, conn: conn}, nil
}

type doorkeeper struct {
	Door
	// own is the token of this process.
	own string
}

func (d *doorkeeper) Check(client server.ClientAuthentication) bool {
	given := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(given.Token), []byte(d.own)) == 1 {
		return true
	}
	who, known := d.Identify(given.Token + given.Password)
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
