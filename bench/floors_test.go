package bench

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/mcpstate/mcpstate/internal/testkit"
)

// A floor durably stores bytes that are already encoded, and does nothing else. One
// that keeps history compares and moves a head, adds a revision and drops the oldest.
type floor struct {
	name  string
	write func(revision int, data []byte) error
	read  func() ([]byte, error)
}

// rawSQLite returns one connection of our own driver, with its statements prepared.
// It syncs as we do, but does not scrub deleted data.
func rawSQLite(t *trial, schema string, statements ...string) (*sql.Conn, []*sql.Stmt) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "raw.db"))
	t.check(err)
	conn, err := db.Conn(t.Context())
	t.check(err)
	t.Cleanup(func() { t.check(errors.Join(conn.Close(), db.Close())) })
	_, err = conn.ExecContext(t.Context(), "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"+schema)
	t.check(err)
	prepared := make([]*sql.Stmt, len(statements))
	for i, statement := range statements {
		prepared[i], err = conn.PrepareContext(t.Context(), statement)
		t.check(err)
	}
	return conn, prepared
}

func sqliteWithHistory(t *trial) floor {
	conn, statements := rawSQLite(t, `
		CREATE TABLE head (id INTEGER PRIMARY KEY, revision INTEGER); INSERT INTO head VALUES (1, 0);
		CREATE TABLE history (revision INTEGER PRIMARY KEY, data BLOB)`,
		"BEGIN IMMEDIATE",
		"UPDATE head SET revision = ?1 WHERE id = 1 AND revision = ?1 - 1",
		"INSERT INTO history VALUES (?, ?)",
		"DELETE FROM history WHERE revision = ?",
		"COMMIT")
	return floor{
		name: "a transaction that keeps history",
		write: func(revision int, data []byte) error {
			for i, args := range [][]any{nil, {revision}, {revision, data}, {revision - t.kept()}, nil} {
				if _, err := statements[i].Exec(args...); err != nil {
					return err
				}
			}
			return nil
		},
		read: func() (data []byte, err error) {
			err = conn.QueryRowContext(t.Context(), "SELECT data FROM head JOIN history USING (revision)").Scan(&data)
			return data, err
		},
	}
}

func sqliteOverwrite(t *trial) floor {
	conn, statements := rawSQLite(t, "CREATE TABLE state (id INTEGER PRIMARY KEY, data BLOB); INSERT INTO state VALUES (1, NULL)",
		"UPDATE state SET data = ? WHERE id = 1")
	return floor{
		name: "overwriting one row",
		write: func(_ int, data []byte) error {
			_, err := statements[0].Exec(data)
			return err
		},
		read: func() (data []byte, err error) {
			err = conn.QueryRowContext(t.Context(), "SELECT data FROM state").Scan(&data)
			return data, err
		},
	}
}

// fileReplace writes, syncs, renames and syncs the folder. It keeps no history and takes no lock.
func fileReplace(t *trial) floor {
	dir, err := os.Open(t.TempDir())
	t.check(err)
	t.Cleanup(func() { t.check(dir.Close()) })
	temp, path := filepath.Join(dir.Name(), "state.tmp"), filepath.Join(dir.Name(), "state.json")
	return floor{
		name: "an atomic file replace",
		write: func(_ int, data []byte) error {
			f, err := os.Create(temp)
			if err != nil {
				return err
			}
			_, err = f.Write(data)
			return errors.Join(err, f.Sync(), f.Close(), os.Rename(temp, path), dir.Sync())
		},
		read: func() ([]byte, error) { return os.ReadFile(path) },
	}
}

// postgresFloors use named prepared statements, on one connection with no pool.
func postgresFloors(t *trial, url string) []floor {
	ctx := t.Context()
	url, _, _ = strings.Cut(url, "&schema=")
	conn, err := pgx.Connect(ctx, url)
	t.check(err)
	t.Cleanup(func() { _ = conn.Close(ctx) }) // ctx has ended, which only skips the goodbye
	_, err = conn.Exec(ctx, `
		CREATE TABLE head (id int PRIMARY KEY, revision bigint, data bytea); INSERT INTO head VALUES (1, 0), (2, 0);
		CREATE TABLE history (revision bigint PRIMARY KEY, data bytea)`)
	t.check(err)
	statement := func(name, write, read string) floor {
		_, err := conn.Prepare(ctx, name, write)
		t.check(err)
		return floor{
			name: name,
			write: func(revision int, data []byte) error {
				_, err := conn.Exec(ctx, name, revision, data)
				return err
			},
			read: func() (data []byte, err error) {
				err = conn.QueryRow(ctx, read).Scan(&data)
				return data, err
			},
		}
	}
	return []floor{
		statement("a statement that keeps history", fmt.Sprintf(`
			WITH swap AS (UPDATE head SET revision = $1 WHERE id = 1 AND revision = $1::bigint - 1 RETURNING revision),
			prune AS (DELETE FROM history WHERE revision = (SELECT revision - %d FROM swap))
			INSERT INTO history SELECT revision, $2 FROM swap`, t.kept()),
			"SELECT history.data FROM head JOIN history USING (revision) WHERE id = 1"),
		statement("overwriting one row",
			"UPDATE head SET revision = $1, data = $2 WHERE id = 2 AND revision = $1::bigint - 1",
			"SELECT data FROM head WHERE id = 2"),
	}
}

// redisScript speaks RESP2, as we do, which spares the client a check for pushes.
func redisScript(t *trial, server *testkit.Daemon) floor {
	ctx, client := t.Context(), redis.NewClient(&redis.Options{Addr: server.Addr, Password: server.Password, Protocol: 2})
	t.Cleanup(func() { t.check(client.Close()) })
	script := redis.NewScript(`
		if (redis.call('HGET', KEYS[1], 'head') or '0') ~= ARGV[1] then return redis.error_reply('conflict') end
		redis.call('HSET', KEYS[1], 'head', ARGV[2], ARGV[2], ARGV[3])
		return redis.call('HDEL', KEYS[1], ARGV[4])`)
	return floor{
		name: "a script that keeps history",
		write: func(revision int, data []byte) error {
			return script.Run(ctx, client, []string{"raw"}, revision-1, revision, data, revision-t.kept()).Err()
		},
		read: func() ([]byte, error) {
			return client.HGet(ctx, "raw", client.HGet(ctx, "raw", "head").Val()).Bytes()
		},
	}
}
