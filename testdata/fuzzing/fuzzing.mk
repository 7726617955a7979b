FUZZTIME ?= 15s
FUZZ ?= Fuzz
FUZZED ?= cmd gitstate reconciler templates

# Go fuzzes one target at a time. A failing input lands in the package's testdata/fuzz, where "make test" runs it.
.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME=15s; narrow it with FUZZED=gitstate/spec FUZZ=FuzzText
	@set -e; for found in $$(grep -roE --include='*_test.go' '^func Fuzz[A-Za-z]+' $(FUZZED) | sed 's|/[^/]*:func |:|' | grep ':$(FUZZ)' | sort); do \
		echo "==> $$found"; \
		go test -vet=off -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 30x "./$${found%:*}" $(TESTFLAGS); \
	done
