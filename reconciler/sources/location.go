package sources

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// location is an address in the form in which credentials are matched.
type location struct {
	scheme string // https, http, ssh, or oci for a registry
	host   string // in lower case, without the default port
	path   string // clean, and ending with a slash
}

var (
	defaultPorts = map[string]string{"https": ":443", "http": ":80", "ssh": ":22", "oci": ":443"}
	scpAddress   = regexp.MustCompile(`^(?:[^@/]+@)?([^@/:]+):(.*)$`)
)

func locate(address *url.URL) location {
	return location{
		scheme: address.Scheme,
		host:   strings.TrimSuffix(strings.ToLower(address.Host), defaultPorts[address.Scheme]),
		path:   strings.TrimSuffix(path.Clean("/"+address.Path), "/") + "/",
	}
}

// locateURL reads the address of a Git or Helm repository, also in the form git@HOST:PATH.
func locateURL(address string) (location, bool) {
	if parts := scpAddress.FindStringSubmatch(address); parts != nil && !strings.Contains(address, "://") {
		address = "ssh://" + parts[1] + "/" + parts[2]
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || defaultPorts[parsed.Scheme] == "" {
		return location{}, false
	}
	l := locate(parsed)
	if bare, ok := strings.CutSuffix(l.path, ".git/"); ok {
		l.path = bare + "/"
	}
	return l, true
}

// locateRegistry reads a repository's name or a key of a Docker config.
func locateRegistry(address string) (location, bool) {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		rest = address
	}
	parsed, err := url.Parse("oci://" + rest)
	if err != nil || parsed.Host == "" || strings.Contains(parsed.Host, "*") {
		return location{}, false
	}
	l := locate(parsed)
	// Docker writes the API's version into keys that are URLs.
	if isURL && scheme != "oci" && (strings.HasPrefix(l.path, "/v1/") || strings.HasPrefix(l.path, "/v2/")) {
		l.path = l.path[len("/v1"):]
	}
	switch l.host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		l.host = "docker.io"
	}
	return l, true
}

// longestMatch finds the entry for a location, or for the nearest path above it.
func longestMatch[T any](entries map[location]T, l location) (T, bool) {
	for {
		if entry, ok := entries[l]; ok || l.path == "/" {
			return entry, ok
		}
		l.path, _ = path.Split(strings.TrimSuffix(l.path, "/"))
	}
}
