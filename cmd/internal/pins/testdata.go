//go:build never

package pins

// "go mod tidy" does not look into testdata, whose packages alone import these.
import (
	_ "github.com/go-git/go-git/v5"
	_ "golang.org/x/crypto/x509roots/fallback/bundle"
)
