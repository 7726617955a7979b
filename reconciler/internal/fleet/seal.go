package fleet

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"

	"sluice.dev/sluice/gitstate"
)

// seal encrypts a token to a cluster's keys. "age --decrypt -i KEY" reads the result.
func seal(token []byte, keys []string) (string, error) {
	var recipients []age.Recipient
	for _, key := range keys {
		recipient, err := agessh.ParseRecipient(key)
		if err != nil {
			return "", err
		}
		recipients = append(recipients, recipient)
	}
	var sealed strings.Builder
	armored := armor.NewWriter(&sealed)
	plain, err := age.Encrypt(armored, recipients...)
	if err != nil {
		return "", err
	}
	_, err = plain.Write(token)
	err = errors.Join(err, plain.Close(), armored.Close())
	return sealed.String(), err
}

func unseal(sealed string, key *gitstate.Key) ([]byte, error) {
	private, err := key.Private()
	if err != nil {
		return nil, err
	}
	identity, err := agessh.ParseIdentity(private)
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(armor.NewReader(strings.NewReader(sealed)), identity)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}
