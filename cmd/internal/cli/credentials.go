package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/spec"
)

// credentials gives what the flags, the repository's address and SLUICE_GIT_TOKEN hold, and nothing of
// the user's own. It reads the files anew on every call, so that they can be rotated.
// A password or token goes only to the host of the repository at own.
func (f *globalFlags) credentials(own string) gitstate.CredentialFunc {
	return func(_ context.Context, address string) (c gitstate.Credentials, err error) {
		if c.CA, err = readFlagFile("--ca-file", f.caFile); err != nil {
			return c, err
		}
		if isSSH(address) {
			c.SSHPassphrase = os.Getenv("SLUICE_SSH_PASSPHRASE")
			if c.SSHKey, err = readFlagFile("--ssh-key", f.sshKey); err == nil {
				c.KnownHosts, err = readFlagFile("--known-hosts", f.knownHosts)
			}
			return c, err
		}
		if !sameHost(own, address) {
			return c, nil
		}
		var user *url.Userinfo
		if u, err := url.Parse(own); err == nil && !isSSH(own) {
			user = u.User
		}
		c.Username = user.Username()
		if c.Password, _ = user.Password(); c.Password == "" {
			c.Username, c.Password = cmp.Or(c.Username, variable("SLUICE_GIT_USERNAME")), variable("SLUICE_GIT_TOKEN")
		}
		return c, nil
	}
}

// variable drops the line break that a token pasted from a file often has.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// readFlagFile reads keys or certificates.
func readFlagFile(flag, name string) ([]byte, error) {
	if name == "" {
		return nil, nil
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	text := spec.Credential(data)
	if text == "" {
		return nil, fmt.Errorf("%s %s is empty", flag, name)
	}
	return []byte(text + "\n"), nil
}

func isSSH(address string) bool {
	if strings.Contains(address, "://") {
		return strings.HasPrefix(address, "ssh://")
	}
	host, _, found := strings.Cut(address, ":")
	return found && len(host) > 1 && !strings.ContainsAny(host, `/\`)
}

// webAddress gives the repository's address over HTTP, without a user, or nil for a folder.
// For one over SSH, that is a guess: HTTPS on the same host.
func webAddress(address string) *url.URL {
	ssh := isSSH(address)
	if ssh && !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil
	}
	if ssh {
		u.Scheme, u.Host = "https", strings.TrimSuffix(u.Host, ":"+u.Port())
	}
	u.User, u.Host = nil, strings.ToLower(u.Host)
	if u.Scheme == "https" {
		u.Host = strings.TrimSuffix(u.Host, ":443")
	}
	return u
}

// sameHost compares scheme and port too, so that a token never travels in a weaker form than its owner chose.
func sameHost(a, b string) bool {
	x, y := webAddress(a), webAddress(b)
	return x != nil && y != nil && x.Scheme == y.Scheme && x.Host == y.Host
}
