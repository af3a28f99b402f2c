package access

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/lazyregexp"
)

const (
	// AccountsFile is the file's name in the data folder.
	AccountsFile = "accounts.json"

	maxAccounts      = 1000
	maxAccountsBytes = 1 << 20
	lockWait         = 5 * time.Second
)

var namePattern = lazyregexp.New(`^[a-z0-9][a-z0-9._@+-]{0,63}$`)

// Accounts are the users and the named tokens. Nothing in them can be used to log in.
type Accounts struct {
	Version int     `json:"version"`
	Users   []User  `json:"users"`
	Tokens  []Token `json:"tokens"`
}

// Holder is what users and tokens have in common.
type Holder struct {
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Created time.Time `json:"created"`
}

// ParseName reads the name of a user or a token, in any case.
func ParseName(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if !namePattern.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a name: use up to 64 letters, digits and . _ @ + -, beginning with a letter or digit", text)
	}
	return name, nil
}

func (a *Accounts) holders() (all []Holder) {
	for _, user := range a.Users {
		all = append(all, user.Holder)
	}
	for _, token := range a.Tokens {
		all = append(all, token.Holder)
	}
	return all
}

// User gives the one of that name, or nil.
func (a *Accounts) User(name string) *User {
	if i := slices.IndexFunc(a.Users, func(u User) bool { return u.Name == name }); i >= 0 {
		return &a.Users[i]
	}
	return nil
}

// RemoveUser reports whether there was one of that name.
func (a *Accounts) RemoveUser(name string) bool {
	before := len(a.Users)
	a.Users = slices.DeleteFunc(a.Users, func(u User) bool { return u.Name == name })
	return len(a.Users) < before
}

// RemoveToken reports whether there was one of that name.
func (a *Accounts) RemoveToken(name string) bool {
	before := len(a.Tokens)
	a.Tokens = slices.DeleteFunc(a.Tokens, func(t Token) bool { return t.Name == name })
	return len(a.Tokens) < before
}

// Check names the first mistake in the accounts.
func (a *Accounts) Check() error {
	holders := a.holders()
	if len(holders) > maxAccounts {
		return fmt.Errorf("there can be at most %d users and tokens", maxAccounts)
	}
	seen := map[string]bool{}
	for _, holder := range holders {
		if !namePattern.MatchString(holder.Name) {
			return fmt.Errorf("%.80q is not a name in lower case", holder.Name)
		}
		if _, err := ParseRole(string(holder.Role)); err != nil {
			return fmt.Errorf("%s: %w", holder.Name, err)
		}
		// One name for both would make the operators' log ambiguous.
		if seen[holder.Name] {
			return fmt.Errorf("there is already a user or a token named %s", holder.Name)
		}
		seen[holder.Name] = true
	}
	for _, user := range a.Users {
		if user.Role == Peer {
			return fmt.Errorf("%s is a user, and only a token can have the role peer", user.Name)
		}
		if !user.Secrets.plausible() {
			return fmt.Errorf("the secrets of %s are damaged; remove that entry and add the user again", user.Name)
		}
	}
	return nil
}

// ReadAccounts takes a missing file for an empty one.
func ReadAccounts(path string) (*Accounts, error) {
	accounts, err := readAccounts(path)
	if err != nil {
		return nil, fmt.Errorf("accounts file %s: %w", path, err)
	}
	return accounts, nil
}

func readAccounts(path string) (*Accounts, error) {
	file, err := atomicfile.OpenToRead(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Accounts{Version: compat.Accounts.Version(), Users: []User{}, Tokens: []Token{}}, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxAccountsBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxAccountsBytes {
		return nil, fmt.Errorf("larger than %d MiB", maxAccountsBytes>>20)
	}
	var accounts Accounts
	if err := cmp.Or(compat.Accounts.CheckJSON(data), json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &accounts)); err != nil {
		return nil, err
	}
	if accounts.Version < 1 {
		return nil, fmt.Errorf("it has version %d, and this levee reads version %d", accounts.Version, compat.Accounts.Reads())
	}
	return &accounts, accounts.Check()
}

// EditAccounts changes the file whole or not at all. A running levee sees the change at its next request.
func EditAccounts(ctx context.Context, path string, edit func(*Accounts) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	// The folder is locked, since the file itself is replaced.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, lockWait/250); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	accounts, err := ReadAccounts(path)
	if err != nil {
		return err
	}
	if err := edit(accounts); err != nil {
		return err
	}
	if err := accounts.Check(); err != nil {
		return err
	}
	data, err := json.Marshal(accounts)
	if err != nil {
		return err
	}
	old, _ := atomicfile.Read(path) // There may be none yet.
	if data, err = json.MarshalIndent(json.RawMessage(compat.KeepAdditions[Accounts](old, data)), "", "  "); err != nil {
		return err
	}
	return atomicfile.Replace(path, append(data, '\n'), "")
}
