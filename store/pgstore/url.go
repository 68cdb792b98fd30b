package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcpstate/mcpstate/store"
)

// With a second "@", or one that follows the host, pgx would take part of a
// password for a host or a database, and repeat it in errors.
var unambiguousURL = regexp.MustCompile(`^postgres(ql)?://([^@/?#]*@)?[^@]*$`)

var settingName = regexp.MustCompile(`\b(port|connect_timeout|ssl(mode|cert|key|password)|target_session_attrs|service|` +
	`pool_(max_conns|min_conns|max_conn_lifetime|max_conn_idle_time))\b`)

// parseURL never quotes the URL, since a password may be anywhere in a bad one.
func parseURL(url string) (*pgxpool.Config, Options, error) {
	refuse := func(cause string) (*pgxpool.Config, Options, error) {
		return nil, Options{}, fmt.Errorf("%w: the Postgres URL %s", store.ErrInvalid, cause)
	}
	const form = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, and percent-encode any @ / ? # % inside a part"
	if !unambiguousURL.MatchString(url) {
		return refuse("is malformed; " + form)
	}
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return refuse("names a file that cannot be read: " + unreadable.Error())
	}
	if err != nil {
		if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parseErr.ConnString = "" // which would name the good settings too
		}
		return refuse("has a bad " + cmp.Or(settingName.FindString(err.Error()), "part") + "; " + form)
	}

	// pgx would send the options that it does not know to the server.
	params := config.ConnConfig.RuntimeParams
	opts := Options{Schema: params["schema"]}
	if schema, ok := params["schema"]; ok && schema == "" {
		return refuse("has an empty schema; name one, or leave the option out")
	}
	if text, ok := params["timeout"]; ok {
		if opts.Timeout, err = time.ParseDuration(text); err != nil || opts.Timeout <= 0 {
			return refuse("has a bad timeout; write a duration such as 30s")
		}
	}
	delete(params, "schema")
	delete(params, "timeout")
	params["application_name"] = cmp.Or(params["application_name"], "mcpstate")

	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = max(config.MaxConns, 16) // writers wait on the disk, not for a core
	}
	if config.ConnConfig.ValidateConnect == nil && !strings.Contains(url, "target_session_attrs=") {
		config.ConnConfig.ValidateConnect = refuseStandby
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 5*time.Second)
	config.PingTimeout = cmp.Or(config.PingTimeout, 5*time.Second)
	// By default pgx pings after one idle second, which would cost most tool calls
	// a second round trip.
	config.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool {
		return p.IdleDuration > time.Minute || maybeClosed(p.Conn.PgConn().Conn(), p.IdleDuration)
	}
	return config, opts, nil
}

// refuseStandby has pgx try the next host, since a standby's reads may be stale.
func refuseStandby(ctx context.Context, conn *pgconn.PgConn) error {
	result := conn.ExecParams(ctx, `SELECT pg_is_in_recovery()`, nil, nil, nil, nil).Read()
	if result.Err == nil && string(result.Rows[0][0]) == "t" {
		return errors.New("the server is a standby; connect to the primary, or accept stale reads with target_session_attrs=any")
	}
	return result.Err
}
