package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpstate/mcpstate/store"
)

// A config is what a URL says.
type config struct {
	addrs              []string
	username, password string
	db                 int
	prefix             string
	timeout            time.Duration
	poolSize           int
	reindex            bool
	tls                *tls.Config // nil for redis:

	dialTCP func(ctx context.Context, network, addr string) (net.Conn, error)
}

// A prefix has no braces, which would choose the slot, and nothing that a
// pattern of SCAN or an ACL takes for a wildcard.
var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9_.:/-]{1,128}$`)

// parseURL never quotes the URL, since a password may be anywhere in a bad one.
func parseURL(raw string) (config, error) {
	c := config{prefix: "mcpstate", timeout: 30 * time.Second, dialTCP: new(net.Dialer).DialContext}
	if err := c.parse(raw); err != nil {
		return config{}, fmt.Errorf("%w: the Redis URL %w", store.ErrInvalid, err)
	}
	return c, nil
}

func (c *config) parse(raw string) error {
	malformed := errors.New("is malformed; write redis://USER:PASSWORD@HOST:PORT/DB?OPTION=VALUE, and percent-encode any @ / ? # % inside a part")
	u, err := url.Parse(raw)
	// An "@" after the host shows that part of a password was taken for the host.
	if err != nil || u.Hostname() == "" || strings.Contains(raw, "#") || strings.Contains(u.Path+u.RawQuery, "@") {
		return malformed
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return malformed
	}
	c.addrs = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}
	if !validAddr(c.addrs[0]) {
		return malformed
	}
	c.username = u.User.Username()
	if c.password, _ = u.User.Password(); c.password == "" && c.username != "" {
		return errors.New("has a user and no password; for a password alone, write redis://:PASSWORD@HOST")
	}
	if c.db, err = strconv.Atoi(cmp.Or(strings.Trim(u.Path, "/"), "0")); err != nil || c.db < 0 {
		return errors.New("has a path that is not a database's number; for a key prefix, write ?prefix=NAME")
	}
	for name, values := range options {
		for i, value := range values {
			if err := c.set(name, value); err != nil {
				return err
			}
			if i > 0 && name != "addr" {
				return fmt.Errorf("repeats %s", name)
			}
		}
	}
	ca, cert, key := options.Get("tls_ca"), options.Get("tls_cert"), options.Get("tls_key")
	if u.Scheme == "rediss" {
		c.tls, err = loadTLS(u.Hostname(), ca, cert, key)
	} else if ca+cert+key != "" {
		err = errors.New("has TLS options, so it must start with rediss://")
	}
	return err
}

func validAddr(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	_, err := strconv.ParseUint(port, 10, 16)
	return host != "" && err == nil
}

func (c *config) set(name, value string) (err error) {
	valid, want := true, ""
	switch name {
	case "prefix":
		c.prefix = value
		valid, want = prefixPattern.MatchString(value), "1 to 128 letters, digits and _ . : / -"
	case "timeout":
		c.timeout, err = time.ParseDuration(value)
		valid, want = c.timeout > 0, "a duration such as 30s"
	case "pool_size":
		c.poolSize, err = strconv.Atoi(value)
		valid, want = c.poolSize > 0 && c.poolSize <= 10_000, "a number from 1 to 10000"
	case "addr":
		c.addrs = append(c.addrs, value)
		valid, want = validAddr(value), "HOST:PORT"
	case "reindex":
		c.reindex, err = strconv.ParseBool(value)
		want = "true or false"
	case "tls_ca", "tls_cert", "tls_key":
		valid, want = value != "", "the path of a PEM file"
	default:
		return errors.New("has an unknown option; it takes prefix, timeout, pool_size, addr, reindex, tls_ca, tls_cert and tls_key")
	}
	if err != nil || !valid {
		return fmt.Errorf("has a bad %s; write %s", name, want)
	}
	return nil
}

func loadTLS(host, caFile, certFile, keyFile string) (*tls.Config, error) {
	settings := &tls.Config{ServerName: host}
	if caFile != "" {
		authorities, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("has a bad tls_ca: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("has a bad tls_ca: the file holds no PEM certificate")
		}
	}
	if (certFile == "") != (keyFile == "") {
		return nil, errors.New("must have both tls_cert and tls_key, or neither")
	}
	if certFile != "" {
		cert, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("has a bad tls_cert or tls_key: %w", err)
		}
		settings.Certificates = []tls.Certificate{cert}
	}
	return settings, nil
}
