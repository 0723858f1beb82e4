package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	account "os/user"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"longpole/internal/job"
)

// natsFlags say how to reach an outside NATS.
type natsFlags struct {
	url, user, password, token string
	creds, nkey, ca, cert, key string
}

func (n *natsFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	// The secrets are plain strings, as a flag that refuses its value prints it.
	flags.StringVar(&n.url, "nats", "", "use the NATS server at `URL`, or several with commas between them")
	flags.StringVar(&n.user, "nats-user", "", "log in to NATS as `USER`")
	flags.StringVar(&n.password, "nats-password", "", "that user's `PASSWORD`; prefer LONGPOLE_NATS_PASSWORD")
	flags.StringVar(&n.token, "nats-token", "", "log in to NATS with `TOKEN`; prefer LONGPOLE_NATS_TOKEN")
	flags.Var(value(&n.creds, parseName), "nats-creds", "log in to NATS with the credentials in `FILE`")
	flags.Var(value(&n.nkey, parseName), "nats-nkey", "log in to NATS with the NKey seed in `FILE`")
	flags.Var(value(&n.ca, parseName), "nats-ca", "trust NATS only if the certificates in `FILE` vouch for it")
	flags.Var(value(&n.cert, parseName), "nats-cert", "show NATS the client certificate in `FILE`")
	flags.Var(value(&n.key, parseName), "nats-key", "the `FILE` with that certificate's key")
}

// require is the PreRunE of a command that cannot do without NATS.
func (n *natsFlags) require(*cobra.Command, []string) error {
	if n.url == "" {
		return errors.New("--nats URL is missing; 'longpole serve' needs none, and prints the one for its workers")
	}
	_, err := n.servers()
	return err
}

// servers parses the URLs before the library does, whose error would quote a password.
func (n *natsFlags) servers() (servers []*url.URL, err error) {
	for address := range strings.SplitSeq(n.url, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		server, err := url.Parse(address)
		if err != nil || server.Hostname() == "" || server.Scheme == "http" || server.Scheme == "https" ||
			strings.Contains(server.Path+server.RawQuery+server.Fragment, "@") {
			return nil, errors.New("--nats is not of the form nats://[USER:PASSWORD@]HOST:PORT; give a password with odd characters by LONGPOLE_NATS_PASSWORD")
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// userName is the name that NATS is given, or else the user's login name.
func (n *natsFlags) userName() string {
	if servers, err := n.servers(); err == nil {
		// A name with no password is a token.
		if _, named := servers[0].User.Password(); named {
			return servers[0].User.Username()
		}
	}
	login, err := account.Current()
	if err != nil {
		return n.user
	}
	return cmp.Or(n.user, login.Username)
}

// owner is the name in a user's subjects.
func (n *natsFlags) owner(given string) (string, error) {
	owner := cmp.Or(given, n.userName())
	if err := job.CheckOwner(owner); err != nil {
		return "", fmt.Errorf("%w; give --owner", err)
	}
	return owner, nil
}

// connect makes a connection that comes back for as long as NATS takes its credentials.
func (n *natsFlags) connect(log *zap.Logger, more ...nats.Option) (*nats.Conn, error) {
	if _, err := n.servers(); err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("longpole"), nats.UserInfo(n.user, n.password), nats.Token(n.token),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.Timeout(5 * time.Second), nats.PingInterval(5 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("trouble with NATS", zap.Error(err)) }),
		nats.ReconnectHandler(func(conn *nats.Conn) { log.Info("reached NATS", zap.String("address", conn.ConnectedAddr())) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost NATS", zap.Error(err))
			}
		}),
	}
	if n.creds != "" {
		options = append(options, nats.UserCredentials(n.creds))
	}
	if n.nkey != "" {
		option, err := nats.NkeyOptionFromSeed(n.nkey)
		if err != nil {
			return nil, fmt.Errorf("cannot use the NKey %s: %w", n.nkey, err)
		}
		options = append(options, option)
	}
	if n.ca != "" {
		options = append(options, nats.RootCAs(n.ca))
	}
	if n.cert != "" || n.key != "" {
		options = append(options, nats.ClientCert(n.cert, n.key))
	}
	conn, err := nats.Connect(n.url, append(options, more...)...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	return conn, nil
}

// attend is connect for a process that may start before NATS does.
func (n *natsFlags) attend(log *zap.Logger) (*nats.Conn, error) {
	// Each reason is logged once, as the client tries several times a second.
	told := map[string]bool{}
	return n.connect(log, nats.RetryOnFailedConnect(true), nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
		if reason := err.Error(); !told[reason] && len(told) < 100 {
			told[reason] = true
			log.Warn("cannot reach NATS", zap.Error(err))
		}
	}))
}
