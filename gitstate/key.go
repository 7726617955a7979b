package gitstate

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"sluice.dev/sluice/gitstate/internal/objects"
	"sluice.dev/sluice/gitstate/spec"
)

// signatureNamespace is the one that git signs and verifies in.
const signatureNamespace = "git"

// Key is the Ed25519 key with which a cluster signs.
type Key struct {
	private ed25519.PrivateKey
	signer  ssh.Signer
}

// NewKey makes a random key.
func NewKey() (*Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	return keyFrom(private)
}

// ParseKey reads a private key as ssh-keygen writes it.
func ParseKey(openssh []byte) (*Key, error) {
	const advice = `make one with: ssh-keygen -t ed25519 -N ""`
	parsed, err := ssh.ParseRawPrivateKey([]byte(spec.Credential(openssh)))
	switch private := parsed.(type) {
	case *ed25519.PrivateKey:
		return keyFrom(*private)
	case ed25519.PrivateKey:
		return keyFrom(private)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a private key: %w; %s", err, advice)
	}
	return nil, errors.New("the private key is not an Ed25519 key; " + advice)
}

func keyFrom(private ed25519.PrivateKey) (*Key, error) {
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, err
	}
	return &Key{private: private, signer: signer}, nil
}

// Private returns what ParseKey reads.
func (k *Key) Private() ([]byte, error) {
	block, err := ssh.MarshalPrivateKey(k.private, "")
	if err != nil {
		return nil, fmt.Errorf("encoding a private key: %w", err)
	}
	return pem.EncodeToMemory(block), nil
}

// Public returns "ssh-ed25519 BASE64".
func (k *Key) Public() string { return publicText(k.signer.PublicKey()) }

// String is the public key, so that printing a Key gives nothing away.
func (k *Key) String() string { return k.Public() }

// Fingerprint returns a public key's "SHA256:..." as ssh-keygen -l prints it.
func Fingerprint(public string) (string, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(public))
	if err != nil {
		return "", fmt.Errorf(`reading a public key such as "ssh-ed25519 AAAA...": %w`, err)
	}
	return ssh.FingerprintSHA256(key), nil
}

func publicText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func (k *Key) sign(payload []byte) ([]byte, error) {
	signature, err := sshsig.Sign(bytes.NewReader(payload), k.signer, sshsig.HashSHA512, signatureNamespace)
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(signature), nil
}

// signer returns the key whose SSH signature is on a commit and intact.
func signer(commit *objects.Commit) (ssh.PublicKey, error) {
	if len(commit.Signature) == 0 {
		return nil, errors.New("is not signed")
	}
	signature, err := sshsig.Unarmor(commit.Signature)
	if err != nil {
		return nil, errors.New("has a signature that is not an SSH signature")
	}
	if sshsig.Verify(bytes.NewReader(commit.Signed), signature, signature.PublicKey, signature.HashAlgorithm, signatureNamespace) != nil {
		return nil, errors.New("does not match its signature")
	}
	return signature.PublicKey, nil
}
