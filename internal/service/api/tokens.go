package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"longpole/internal/job"
)

// tokenPattern is what a bearer token may hold, and long enough not to be guessed.
var tokenPattern = regexp.MustCompile(`^[\w.~+/=-]{16,512}$`)

// maxSessions is how many browsers may be signed in. Beyond it, the one that has been idle longest is signed out.
const maxSessions = 1 << 16

// keyring knows who holds each token and each session, by their keyed hashes. A session
// is the value of a cookie: it cannot be used as a token, and ends with the process.
type keyring struct {
	key      []byte
	users    []credential
	sessions *lru.Cache[string, job.Principal]
}

type credential struct {
	hash string
	job.Principal
}

func newKeyring() *keyring {
	sessions, _ := lru.New[string, job.Principal](maxSessions) // It fails only for a size below 1.
	return &keyring{key: []byte(rand.Text()), sessions: sessions}
}

func (k *keyring) hash(secret string) string {
	hash := hmac.New(sha256.New, k.key)
	hash.Write([]byte(secret))
	return string(hash.Sum(nil))
}

// holder compares a token with every credential in constant time.
func (k *keyring) holder(token string) (who job.Principal, found bool) {
	given := []byte(k.hash(token))
	for _, user := range k.users {
		if hmac.Equal([]byte(user.hash), given) {
			who, found = user.Principal, true
		}
	}
	return who, found
}

func (k *keyring) startSession(who job.Principal) string {
	session := rand.Text()
	k.sessions.Add(k.hash(session), who)
	return session
}

func (k *keyring) signedIn(session string) (job.Principal, bool) {
	return k.sessions.Get(k.hash(session))
}

func (k *keyring) endSession(session string) { k.sessions.Remove(k.hash(session)) }

// add never quotes the token in its error.
func (k *keyring) add(who job.Principal, token string) error {
	if !tokenPattern.MatchString(token) {
		return errors.New("a token must have 16 to 512 letters, digits and characters of ._~+/=-")
	}
	if _, taken := k.holder(token); taken {
		return errors.New("the same token is given twice")
	}
	k.users = append(k.users, credential{k.hash(token), who})
	return nil
}

func (k *keyring) load(path string) error {
	text, err := readProtected(path)
	if err != nil {
		return fmt.Errorf("cannot read the tokens: %w", err)
	}
	before := len(k.users)
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if err := k.addLine(strings.Fields(line)); err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	if len(k.users) == before {
		return fmt.Errorf(`%s has no tokens; give it a line "USER TOKEN" for each user`, path)
	}
	return nil
}

// readProtected refuses a file that others can write or replace, as they could make themselves administrators.
// Another owner is fine, as are readers: Kubernetes mounts a Secret as root's, with mode 0644 even under an fsGroup.
func readProtected(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() && info.Mode()&0o022 != 0 {
		return nil, fmt.Errorf("others than its owner can write %s (mode %04o); check its lines, and run chmod go-w on it", path, info.Mode().Perm())
	}
	// A pipe has no directory.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		dir := filepath.Dir(target)
		if info, err := os.Stat(dir); err == nil && info.Mode()&(os.ModeSticky|0o002) == 0o002 {
			return nil, fmt.Errorf("anyone can replace %s; move it, or run chmod o-w on its directory %s", path, dir)
		}
	}
	return os.ReadFile(path)
}

func (k *keyring) addLine(fields []string) error {
	if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
		return nil
	}
	isAdmin := len(fields) == 3 && fields[2] == "admin"
	if len(fields) != 2 && !isAdmin {
		return errors.New(`want "USER TOKEN" or "USER TOKEN admin"`)
	}
	// The name is not quoted either, as it may be a token in the wrong place.
	if job.CheckOwner(fields[0]) != nil {
		return errors.New("a user's name has up to 64 letters, digits, '_', '-' and '@'")
	}
	return k.add(job.Principal{Name: fields[0], Admin: isAdmin}, fields[1])
}
