.PHONY: compatibility
compatibility: tools ## Record this version as the fixture NAME=v1.2, and rewrite the list of the public interface
	@[ -n "$(NAME)" ] || { echo "Give the fixture a name: make compatibility NAME=v1.2" >&2; exit 1; }
	go test -count=1 ./reconciler -run TestFixtures -record "$(NAME)"
	go test -count=1 ./reconciler -run TestFixtures
	go test -count=1 ./cmd/internal/cli -run TestThePublicInterface -update
