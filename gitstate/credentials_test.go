package gitstate_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/forge"
)

func TestKeysAndTokensAreReadHoweverTheyWereSaved(t *testing.T) {
	key := must(gitstate.NewKey())
	private := string(must(key.Private()))
	for name, save := range map[string]func(string) []byte{
		"CR": func(text string) []byte { return []byte(strings.ReplaceAll(text, "\n", "\r")) },
		"PowerShell": func(text string) []byte {
			return must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))))
		},
	} {
		secret := map[string][]byte{"token": save("tok3n\n"), "identity": save(private), "known_hosts": save("a\nb\n")}
		c := must(gitstate.CredentialsFromSecret(secret))
		equal(t, name, c.Password+" "+string(c.SSHKey)+string(c.KnownHosts), "tok3n "+private+"a\nb\n")
		equal(t, name, must(new(forge.Tokens).For(t.Context(), "", secret)), "tok3n")
		equal(t, name, must(gitstate.ParseKey(save(private))).Public(), key.Public())
	}
	equal(t, "a password in Latin-1", must(gitstate.CredentialsFromSecret(map[string][]byte{"password": []byte("caf\xe9\n")})).Password, "caf\xe9")
}
