package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/spool"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/actions/store/sqlitestore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/config"
)

const (
	decisionsFile = "decisions.db"
	auditFile     = "audit.db"
	hashKeyFile   = "hash.key"

	privateFolder = 0o700
	// lockWait outlasts an operator command's look at the lock.
	lockWait = 300 * time.Millisecond
)

// ErrFolderInUse is wrapped by the error for a data folder that another levee holds.
var ErrFolderInUse = errors.New("another levee is running on the data folder")

// folder is the locked data folder, with its keys and databases.
type folder struct {
	path string
	lock *flock.Flock
	keys *audit.Keys
	// secret is the core's.
	secret []byte
	// hashKeys are the present one and then the retired ones.
	hashKeys [][]byte
	tokens   []string

	store store.Store
	// redis is the store too, if it is configured.
	redis *redisstore.Store
	// shared says that this levee is a worker of a fleet.
	shared bool
	audit  audit.Log
	// spool is also the audit, or nil without ClickHouse.
	spool     *spool.Spool
	forgotten graveyard
	// policy belongs to the start, and then to whoever holds the daemon's reloading.
	policy policy
}

// openFolder makes a hash key if there is none, unless the key has to be another levee's.
func openFolder(settings *config.Config, borrowsKey bool, log *slog.Logger) (*folder, error) {
	path, err := filepath.Abs(settings.DataDir)
	if err == nil {
		err = makePrivate(path, log)
	}
	if err != nil {
		return nil, fmt.Errorf("data folder: %w; choose another with --data", err)
	}
	f := &folder{path: path}
	if err := f.takeLock(); err != nil {
		return nil, err
	}
	if err := CheckFormats(path); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	load := audit.LoadOrCreateKey
	if _, missing := os.Stat(f.file(hashKeyFile)); missing != nil && borrowsKey {
		load = func(string) ([]byte, error) { return nil, errNoSharedKey }
		if settings.Gate.Listen == "" {
			// A packet filter hashes nothing, and a key on disk would later pass for the deployment's.
			load = func(string) ([]byte, error) { return []byte(rand.Text() + rand.Text()), nil }
		}
	}
	if err := errors.Join(f.remove(admin.AddressFile), f.loadKeys(settings.Audit, load), f.loadTokens(settings.Admin)); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// makePrivate leaves the mode of a folder that already has files, since it may serve others too.
func makePrivate(path string, log *slog.Logger) error {
	if err := os.MkdirAll(path, privateFolder); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm()&^privateFolder == 0 || runtime.GOOS == "windows" {
		return err
	}
	if entries, err := os.ReadDir(path); err != nil || len(entries) > 0 || os.Chmod(path, privateFolder) != nil {
		log.Warn("other users have access to the data folder; levee's files in it are private, but chmod 700 is safer", "data", path)
	}
	return nil
}

func (f *folder) file(name string) string { return filepath.Join(f.path, name) }

func (f *folder) takeLock() error {
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	f.lock = flock.New(f.file(admin.LockFile))
	_, err := f.lock.TryLockContext(ctx, lockWait/20)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w %s; stop it, or give this one a folder of its own with --data", ErrFolderInUse, f.path)
	}
	if err != nil {
		return fmt.Errorf("lock the data folder: %w", err)
	}
	return nil
}

func (f *folder) loadKeys(settings config.Audit, load func(path string) ([]byte, error)) (err error) {
	key := []byte(settings.HashKey.Reveal())
	if len(key) == 0 {
		if key, err = load(f.file(hashKeyFile)); err != nil {
			return err
		}
	}
	var retired [][]byte
	for _, old := range settings.RetiredHashKeys {
		retired = append(retired, []byte(old.Reveal()))
	}
	if f.keys, err = audit.NewKeys(key, retired...); err != nil {
		return fmt.Errorf("audit.hash_key: %w", err)
	}
	f.secret, f.hashKeys = coreSecret(key), append([][]byte{key}, retired...)
	return nil
}

func coreSecret(hashKey []byte) []byte {
	mac := hmac.New(sha256.New, hashKey)
	mac.Write([]byte("core secret"))
	return mac.Sum(nil)
}

// loadTokens never writes a configured token down. Beside one, the folder's own token still serves
// the commands on this host, but is new at each start, so that a copy made earlier stops working.
func (f *folder) loadTokens(settings config.Admin) error {
	if configured := settings.Token.Reveal(); configured != "" {
		f.tokens = append(f.tokens, configured)
		if err := f.remove(admin.TokenFile); err != nil {
			return err
		}
	}
	token, err := audit.LoadOrCreateKey(f.file(admin.TokenFile))
	f.tokens = append(f.tokens, string(token))
	return err
}

func (f *folder) openDatabases() (err error) {
	if f.store == nil {
		f.store, err = sqlitestore.Open(f.file(decisionsFile))
	}
	if f.audit == nil && err == nil {
		f.audit, err = sqliteaudit.Open(f.file(auditFile))
	}
	return err
}

func (f *folder) publishAddress(url string) error {
	return f.replace(admin.AddressFile, []byte(url+"\n"), "")
}

// replace writes a file whole or not at all. If keepAs is given, the old file gets that name.
func (f *folder) replace(name string, data []byte, keepAs string) error {
	if keepAs != "" {
		keepAs = f.file(keepAs)
	}
	return atomicfile.Replace(f.file(name), data, keepAs)
}

func (f *folder) remove(name string) error {
	if err := os.Remove(f.file(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *folder) close() error {
	err := f.remove(admin.AddressFile)
	if f.audit != nil {
		err = errors.Join(err, f.audit.Close())
	}
	if f.store != nil {
		err = errors.Join(err, f.store.Close())
	}
	return errors.Join(err, f.lock.Close())
}
