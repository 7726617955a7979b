package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// sshLink makes a connection for each exchange.
type sshLink struct {
	address *url.URL
	scratch string
}

func (l *sshLink) close() {}

func (l *sshLink) exchange(ctx context.Context, op operation, service string, prefixes []string, talk conversation) error {
	// Every connection made under this context is closed when it ends.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := l.connect(ctx, op.credentials)
	if err != nil {
		return err
	}
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	if service == uploadPack {
		// A server that refuses this speaks version 0.
		_ = session.Setenv("GIT_PROTOCOL", "version=2")
	}
	var stderr head
	session.Stderr = &stderr
	stdin, err := session.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := session.StdoutPipe()
	if err != nil {
		return err
	}
	if err := session.Start(service + " '" + strings.ReplaceAll(l.address.Path, "'", `'\''`) + "'"); err != nil {
		return err
	}
	reply := newPackets(stdout, op.progress)
	g, err := readGreeting(reply, prefixes)
	if err == nil {
		sent := false
		err = talk(g, func(request []byte) (*packets, error) {
			sent = true
			// If the server stopped listening, its reply says why.
			_, _ = stdin.Write(request)
			return reply, nil
		})
		if !sent {
			_, _ = io.WriteString(stdin, flush)
		}
	}
	stdin.Close()
	if errors.Is(err, errCutShort) {
		_ = session.Wait()
		return fmt.Errorf("%w: %s", err, stderr.text)
	}
	return err
}

// head keeps the start of what is written to it.
type head struct{ text []byte }

func (h *head) Write(data []byte) (int, error) {
	h.text = append(h.text, data[:min(len(data), 2048-len(h.text))]...)
	return len(data), nil
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

func (l *sshLink) connect(ctx context.Context, c Credentials) (*ssh.Client, error) {
	host := net.JoinHostPort(l.address.Hostname(), cmp.Or(l.address.Port(), "22"))
	known, err := l.knownHosts(c.KnownHosts)
	if err != nil {
		return nil, err
	}
	signers, err := signers(ctx, c)
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	secure, channels, requests, err := ssh.NewClientConn(conn, host, &ssh.ClientConfig{
		User:            cmp.Or(l.address.User.Username(), c.Username, "git"),
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyCallback: known.HostKeyCallback(),
		// Else the server may choose a kind of key that is not the known one.
		HostKeyAlgorithms: known.HostKeyAlgorithms(host),
	})
	switch {
	case knownhosts.IsHostUnknown(err):
		return nil, fmt.Errorf("known_hosts has no key for %s; add the output of ssh-keyscan, once you have checked it", knownhosts.Normalize(host))
	case knownhosts.IsHostKeyChanged(err):
		return nil, fmt.Errorf("the host key of %s is not the one in known_hosts; if it was really changed, update known_hosts", knownhosts.Normalize(host))
	case err != nil:
		return nil, err
	}
	return ssh.NewClient(secure, channels, requests), nil
}

// knownHosts goes through a file, which is all that the parser takes.
func (l *sshLink) knownHosts(content []byte) (*knownhosts.HostKeyDB, error) {
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, errors.New("SSH needs known_hosts in the credentials, to recognise the server")
	}
	if err := os.MkdirAll(l.scratch, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(l.scratch, "known_hosts")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(bytes.TrimPrefix(content, []byte("\ufeff")))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), file.Name(), "known_hosts"))
	}
	return known, nil
}

func signers(ctx context.Context, c Credentials) ([]ssh.Signer, error) {
	var all []ssh.Signer
	if len(c.SSHKey) > 0 {
		key, err := ssh.ParsePrivateKey(c.SSHKey)
		if locked := (*ssh.PassphraseMissingError)(nil); errors.As(err, &locked) && c.SSHPassphrase != "" {
			key, err = ssh.ParsePrivateKeyWithPassphrase(c.SSHKey, []byte(c.SSHPassphrase))
		}
		if err == nil {
			all = append(all, key)
		} else if !c.SSHAgent {
			return nil, fmt.Errorf("reading the SSH key: %w", err)
		}
	}
	if socket := os.Getenv("SSH_AUTH_SOCK"); c.SSHAgent && socket != "" {
		conn, err := dial(ctx, "unix", socket)
		var held []ssh.Signer
		if err == nil {
			held, err = agent.NewClient(conn).Signers()
		}
		if err != nil && len(all) == 0 {
			return nil, fmt.Errorf("asking the SSH agent for keys: %w", err)
		}
		all = append(all, held...)
	}
	if len(all) == 0 {
		return nil, errors.New("SSH needs a usable private key, in the credentials or in an SSH agent")
	}
	return all, nil
}
