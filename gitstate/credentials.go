package gitstate

import (
	"context"
	"errors"

	"sluice.dev/sluice/gitstate/internal/wire"
	"sluice.dev/sluice/gitstate/spec"
)

// Credentials are what it takes to reach one repository.
type Credentials struct {
	// Username and Password are for HTTP. A token is a Password, and needs no Username.
	Username, Password string
	// CA holds PEM certificates that are trusted besides the system's.
	CA []byte
	// SSHKey is a private key, which SSHPassphrase unlocks if need be.
	SSHKey        []byte
	SSHPassphrase string
	// SSHAgent offers the keys of the agent at SSH_AUTH_SOCK too.
	SSHAgent bool
	// KnownHosts is the content of a known_hosts file. SSH does not work without it.
	KnownHosts []byte
}

// CredentialFunc gives the credentials for a repository. It is asked on every operation, so they can be rotated.
type CredentialFunc func(ctx context.Context, url string) (Credentials, error)

// CredentialsFromSecret reads a Kubernetes Secret's data, under the key names of Flux or Argo CD.
// It ignores other keys.
func CredentialsFromSecret(data map[string][]byte) (Credentials, error) {
	text := func(keys ...string) string {
		for _, key := range keys {
			if value := spec.Credential(data[key]); value != "" {
				return value
			}
		}
		return ""
	}
	file := func(keys ...string) []byte {
		if value := text(keys...); value != "" {
			return []byte(value + "\n")
		}
		return nil
	}
	c := Credentials{
		Username:   text("username"),
		Password:   text("password", "bearerToken", "token"),
		CA:         file("ca.crt", "caFile"),
		SSHKey:     file("identity", "sshPrivateKey", "ssh-privatekey"),
		KnownHosts: file("known_hosts", "ssh_known_hosts"),
	}
	switch {
	case c.SSHKey != nil && c.KnownHosts == nil:
		return Credentials{}, errors.New("the Secret has an SSH key but no known_hosts; add the output of ssh-keyscan, once you have checked it")
	case c.SSHKey != nil:
		c.SSHPassphrase, c.Password = text("password"), text("bearerToken", "token")
	case c.Username != "" && c.Password == "":
		return Credentials{}, errors.New("the Secret has a username but no password; put the token under password")
	}
	return c, nil
}

// Redact returns a repository's address without any password or token, for messages.
func Redact(url string) string { return wire.Redact(url) }
