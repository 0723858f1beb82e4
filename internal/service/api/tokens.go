package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"longpole/internal/job"
)

// tokenPattern is what a bearer token may hold, and long enough not to be guessed.
var tokenPattern = regexp.MustCompile(`^[\w.~+/=-]{16,512}$`)

// keyring knows who holds each token. It keeps only keyed hashes, which are also the
// values of cookies: a cookie cannot be used as a token, and ends with the process.
type keyring struct {
	key   []byte
	users []credential
}

type credential struct {
	session string
	job.Principal
}

func newKeyring() *keyring { return &keyring{key: []byte(rand.Text())} }

func (k *keyring) session(token string) string {
	hash := hmac.New(sha256.New, k.key)
	hash.Write([]byte(token))
	return hex.EncodeToString(hash.Sum(nil))
}

// find compares with every credential in constant time.
func (k *keyring) find(session string) (who job.Principal, found bool) {
	given := []byte(session)
	for _, user := range k.users {
		if hmac.Equal([]byte(user.session), given) {
			who, found = user.Principal, true
		}
	}
	return who, found
}

// add never quotes the token in its error.
func (k *keyring) add(who job.Principal, token string) error {
	if !tokenPattern.MatchString(token) {
		return errors.New("a token must have 16 to 512 letters, digits and characters of ._~+/=-")
	}
	session := k.session(token)
	if _, taken := k.find(session); taken {
		return errors.New("the same token is given twice")
	}
	k.users = append(k.users, credential{session, who})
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
